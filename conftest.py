from hypothesis import settings

settings.register_profile("mrfkit", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("mrfkit")
