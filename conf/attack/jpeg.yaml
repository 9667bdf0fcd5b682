_target_: advsieve.attacks.SavedAsJPEG
quality: 75
attack:
  _target_: advsieve.attacks.MIM
  eps: ${dataset.suggested.eps}
