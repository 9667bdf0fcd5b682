# Hydra's basic sweeper, with what a study needs besides: see docs/studies.md.
_target_: hydra_plugins._advsieve.GridSweeper
max_batch_size: null
params: {}  # the values that every grid takes
grids: []  # each is the product of its own values
when: {}  # for `key=value`, the values that go with that choice
paths: {}  # by data set
checkpoints: {}  # by data set, then model
