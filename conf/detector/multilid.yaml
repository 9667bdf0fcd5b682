_target_: advsieve.detectors.MultiLID
layers: 9  # at most this many, or a list of names
neighbours: 100  # the paper: 20
references: 100
grid: 4
plain: false  # true: LID with logistic regression
trees: 300
