_target_: advsieve.detectors.MultiLID
defaults: [/signature/MultiLID@_here_, _self_]
