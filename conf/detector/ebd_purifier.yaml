_target_: advsieve.detectors.PurifierEBD
defaults: [/signature/PurifierEBD@_here_, _self_]

network:
  _target_: ???  # your class; add its arguments as +detector.network.NAME=VALUE
