_target_: advsieve.attacks.UAP
defaults: [/signature/UAP@_here_, _self_]

eps: ${dataset.suggested.uap_eps}
