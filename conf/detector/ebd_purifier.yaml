_target_: advsieve.detectors.PurifierEBD
network:
  _target_: ???  # your class; add its arguments as +detector.network.NAME=VALUE
checkpoint: ???
