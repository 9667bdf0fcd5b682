_target_: advsieve.detectors.ESRM
model: spam
classes_tried: 3  # 0 weighs all pixels alike, and needs no target
learners: 100
