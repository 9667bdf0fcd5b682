attacks:  # each image gets one of these
  fgsm: {_target_: advsieve.attacks.FGSM, eps: '${dataset.suggested.eps}'}
  pgd: {_target_: advsieve.attacks.PGD, eps: '${dataset.suggested.eps}'}
  fgsm_small: {_target_: advsieve.attacks.FGSM, eps: 2/255}
  pgd_small: {_target_: advsieve.attacks.PGD, eps: 2/255}
  mim_small: {_target_: advsieve.attacks.MIM, eps: 2/255}
  bim_small: {_target_: advsieve.attacks.BIM, eps: 2/255}
  deepfool: {_target_: advsieve.attacks.DeepFool}
  deepfool_far: {_target_: advsieve.attacks.DeepFool, margin: 10}
  cw: {_target_: advsieve.attacks.CarliniWagner}
  cw_past: {_target_: advsieve.attacks.CarliniWagner, margin: 2}
