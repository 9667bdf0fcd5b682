_target_: lab.Mirror
target: null
