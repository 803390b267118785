"""
A grid search without the truth
===============================

`score` hides pixels and predicts them from the rest. Its best β is near that of the fewest errors.
"""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.model_selection import GridSearchCV

from mrfkit import Segmenter, pictures
from mrfkit.criteria import SameImage
from mrfkit.plots import BetaDisplay
from mrfkit.priors import Ising

truth = pictures.coast()
noisy = np.random.default_rng(0).normal(truth, 1.5)
betas = [0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.7, 1.0, 1.5]

search = GridSearchCV(Segmenter(Ising()), {"prior__beta": betas}, cv=SameImage()).fit([noisy])
errors = [100 * np.mean(Segmenter(Ising(beta)).fit_transform(noisy) != truth) for beta in betas]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
BetaDisplay.from_search(search, ax=left)
left.set_title("What the search sees")
right.plot(betas, errors, ".-")
right.axvline(search.best_params_["prior__beta"], color="grey", ls="--")
right.set(title="What it does not", xlabel="β", ylabel="Wrong labels, %")
plt.show()
