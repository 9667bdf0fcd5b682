_target_: advsieve.attacks.SavedAsJPEG
defaults: [/signature/SavedAsJPEG@_here_, _self_]
