_target_: advsieve.detectors.MultiLID
layers: 9  # at most this many, or a list of names
neighbours: 20
references: 400
grid: 2
plain: false  # true: LID with logistic regression
trees: 300
