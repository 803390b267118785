"""Reading X by scikit-learn's conventions, though its rows are seldom samples."""

import re
import warnings
from abc import ABC
from typing import Any, Self

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from mrfkit.containers import Batch

#: The arrays that may go with X, and whether each has channels (None: any number).
_EXTRAS = {"pinned": False, "guide": None}
_SPLIT = (
    "In a search, the usual splits cut the first axis: with channels first, pass cv=SameImage()."
)


def refuse_weights(sample_weight: Any) -> None:
    """Under metadata routing a pipeline can call only a `score` that has this parameter."""
    if sample_weight is not None:
        raise ValueError("Pixels take no sample_weight. To leave some out, set them to NaN.")


def _takes_tables(estimator: Any) -> bool:
    return str(estimator.axes).lower() == "nx"


class ImageTransformer(TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A transformer of images. Only a table of signals, with `axes="nx"`, has named features."""

    @available_if(_takes_tables)  # type: ignore[untyped-decorator]
    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns of the result for a table of signals, which are those of X."""
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container for a table of signals, such as "pandas". An image keeps its own."""
        if _takes_tables(self):
            super().set_output(transform=transform)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any, **extras: Any) -> Batch:
        """Read X, along with the arrays that go with it."""
        batch = Batch(X, self.axes, self.spacing)
        for name, array in extras.items():
            if array is not None:
                batch.attach(array, name, _EXTRAS[name])
        return batch

    def _remember(self, batch: Batch) -> None:
        """Note what later input must have in common with the X of `fit`."""
        self.__dict__.pop("feature_names_in_", None)
        self._check_names(batch, reset=True)
        self.ndim_, self.n_channels_ = batch.layout
        self.n_features_in_ = batch.table_width or self.n_channels_

    def _check_names(self, batch: Batch, reset: bool) -> None:
        if _takes_tables(self):
            validate_data(self, batch.original, reset=reset, skip_check_array=True, ensure_2d=False)

    def _accept(self, X: Any, **extras: Any) -> Batch:
        """Read X for a fitted estimator."""
        check_is_fitted(self)
        batch = self._read(X, **extras)
        self._check_names(batch, reset=False)
        ndim, channels = batch.layout
        if batch.table_width not in (None, self.n_features_in_):
            raise ValueError(
                f"X has {batch.table_width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if ndim != self.ndim_:
            raise ValueError(f"X has {ndim} axes of space, but fit saw {self.ndim_}.")
        if channels == self.n_channels_:
            return batch
        message = f"X has {channels} channels, but fit saw {self.n_channels_}."
        if batch.axes[0] != "c":
            raise ValueError(message)
        # A search turns an error in scoring into a warning that quotes it, and would then pick its
        # first candidate. This makes that one warning an error again.
        warnings.filterwarnings("error", f"(?s).*{re.escape(_SPLIT)}")
        raise ValueError(f"{message} {_SPLIT}")
