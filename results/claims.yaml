# The claims of the two papers, from their text. docs/studies.md explains the keys.

- study: attack_table
  claim: "EBD 4.1.2: BIM fools the target more often than FGSM"
  select: dataset=mnist,cifar10,imagenet pixels=float attack=bim
  minus: attack=fgsm
  figure: error_rate_under_attack
  at_least: 0
  paper: higher on every target
- study: attack_table
  claim: "EBD 4.1.2: DeepFool distorts less than FGSM, BIM and MIM (L2, theirs less DeepFool's)"
  select: dataset=mnist,cifar10,imagenet pixels=float attack=fgsm,bim,mim
  minus: attack=deepfool_paper
  figure: mean_l2
  at_least: 0
  paper: lower on every target
- study: attack_table
  claim: "EBD 4.1.2: targeted CW succeeds on CIFAR-10 and ImageNet"
  select: dataset=cifar10,imagenet pixels=float attack=cw_next,cw_least_likely
  figure: attack_success_rate
  at_least: 0.98
  paper: almost 100% (we ask 98%)
  why: our CW takes 28 steps, far fewer than the authors' code that the paper ran
- study: attack_table
  claim: "EBD 4.1.2: the target is confident of BIM's classes on ImageNet"
  select: dataset=imagenet pixels=float attack=bim
  figure: mean_confidence
  at_least: 0.99
  why: &other_model at the small scale the target is ResNet50, not the paper's, and the photos are other ones
- study: attack_table
  claim: "LHE table VI: at one eps, FGSM's L2 is above PGD's"
  select: dataset=imagenet pixels=uint8 attack=fgsm attack.eps=4/255
  minus: attack=pgd
  figure: mean_l2
  at_least: 0
  paper: above
  why: &unknown_attacks the paper's attack settings are not known, so ours apply
- study: attack_table
  claim: "LHE table VI: at one eps, PGD's L2 is above I-FGSM's"
  select: dataset=imagenet pixels=uint8 attack=pgd attack.eps=4/255
  minus: attack=bim
  figure: mean_l2
  at_least: 0
  paper: above
  why: *unknown_attacks

- study: ebd_entropy
  claim: "Figure 2: mean entropy of clean MNIST images"
  select: dataset=mnist bit_depth=7
  figure: clean_entropy_before
  about: 1.6025
  within: 0.05
  why: the paper's mean is that of the training split, and ours of evaluation images
- study: ebd_entropy
  claim: "Figure 2: mean entropy of clean CIFAR-10 images"
  select: dataset=cifar10 bit_depth=7
  figure: clean_entropy_before
  about: 7.2629
  within: 0.05
  why: the paper's mean is that of the training split, and ours of evaluation images
- study: ebd_entropy
  claim: "Figure 2: mean entropy of clean ImageNet images"
  select: dataset=imagenet bit_depth=7 model=resnet50,resnet152v2
  figure: clean_entropy_before
  about: 7.2775
  within: 0.05
  why: *other_model
- study: ebd_entropy
  claim: "Figure 2: mean entropy after FGSM 0.3, MNIST"
  select: dataset=mnist model=cnn bit_depth=7 attack=fgsm eps=0.3
  figure: adversarial_entropy_before
  about: 2.0711
  within: 0.1
  why: &other_code the count of distinct floats depends on the attack's code and the target's weights, and ours are not the paper's
- study: ebd_entropy
  claim: "Figure 2: mean entropy after BIM 0.3, MNIST"
  select: dataset=mnist model=cnn bit_depth=7 attack=bim eps=0.3
  figure: adversarial_entropy_before
  about: 4.0547
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after FGSM 0.01, CIFAR-10"
  select: dataset=cifar10 model=resnet20 bit_depth=7 attack=fgsm eps=0.01
  figure: adversarial_entropy_before
  about: 8.2003
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after BIM 0.03, CIFAR-10"
  select: dataset=cifar10 model=resnet20 bit_depth=7 attack=bim eps=0.03
  figure: adversarial_entropy_before
  about: 10.0594
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after MIM 0.03, CIFAR-10"
  select: dataset=cifar10 model=resnet20 bit_depth=7 attack=mim eps=0.03
  figure: adversarial_entropy_before
  about: 9.8409
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after DeepFool, CIFAR-10"
  select: dataset=cifar10 model=resnet20 bit_depth=7 attack=deepfool_paper
  figure: adversarial_entropy_before
  about: 11.5348
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after CW to the next class, CIFAR-10"
  select: dataset=cifar10 model=resnet20 bit_depth=7 attack=cw_next
  figure: adversarial_entropy_before
  about: 11.5442
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after BIM 0.03, CIFAR-10"
  select: dataset=cifar10 model=vgg16 bit_depth=7 attack=bim eps=0.03
  figure: adversarial_entropy_before
  about: 10.065
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after DeepFool, CIFAR-10"
  select: dataset=cifar10 model=vgg16 bit_depth=7 attack=deepfool_paper
  figure: adversarial_entropy_before
  about: 11.5291
  within: 0.1
  why: *other_code
- study: ebd_entropy
  claim: "Figure 2: mean entropy after BIM 0.03, ImageNet"
  select: dataset=imagenet model=inception_resnet_v2 bit_depth=7 attack=bim eps=0.03
  figure: adversarial_entropy_before
  about: 11.7107
  within: 0.1
  why: *other_code
  options: scale=paper

- study: ebd_detection
  claim: "4.3.1: threshold on MNIST at 5 bits and 2.5% false positives"
  select: dataset=mnist calibrate_on=train fpr=0.025 bit_depth=5
  figure: threshold
  about: 0.4047
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on MNIST at 6 bits and 2.5% false positives"
  select: dataset=mnist calibrate_on=train fpr=0.025 bit_depth=6
  figure: threshold
  about: 0.2392
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on MNIST at 7 bits and 2.5% false positives"
  select: dataset=mnist calibrate_on=train fpr=0.025 bit_depth=7
  figure: threshold
  about: 0.1531
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on CIFAR-10 at 5 bits and 2.5% false positives"
  select: dataset=cifar10 calibrate_on=train fpr=0.025 bit_depth=5
  figure: threshold
  about: 2.9968
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on CIFAR-10 at 6 bits and 2.5% false positives"
  select: dataset=cifar10 calibrate_on=train fpr=0.025 bit_depth=6
  figure: threshold
  about: 1.9884
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on CIFAR-10 at 7 bits and 2.5% false positives"
  select: dataset=cifar10 calibrate_on=train fpr=0.025 bit_depth=7
  figure: threshold
  about: 0.9803
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on CIFAR-10 at 5 bits and 5% false positives"
  select: dataset=cifar10 calibrate_on=train fpr=0.05 bit_depth=5
  figure: threshold
  about: 2.9937
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on CIFAR-10 at 6 bits and 5% false positives"
  select: dataset=cifar10 calibrate_on=train fpr=0.05 bit_depth=6
  figure: threshold
  about: 1.9847
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on CIFAR-10 at 7 bits and 5% false positives"
  select: dataset=cifar10 calibrate_on=train fpr=0.05 bit_depth=7
  figure: threshold
  about: 0.9786
  within: 0.0005
  exact: true
- study: ebd_detection
  claim: "4.3.1: threshold on ImageNet at 7 bits and 2.5% false positives"
  select: dataset=imagenet model=resnet152v2 calibrate_on=train fpr=0.025 bit_depth=7
  figure: threshold
  about: 0.9992
  within: 0.0005
  exact: true
  options: scale=paper
- study: ebd_detection
  claim: "Section 1: EBD detects over 99% on CIFAR-10"
  select: dataset=cifar10 pixels=float eps=0.01,0.03,null bit_depth=7 calibrate_on=unseen fpr=0.025
  at_least: 0.99
- study: ebd_detection
  claim: "Section 1: EBD detects over 98% on ImageNet"
  select: dataset=imagenet pixels=float eps=0.01,0.03,null bit_depth=7 calibrate_on=unseen fpr=0.025
  at_least: 0.98
  why: *other_model
- study: ebd_detection
  claim: "The same claim for CIFAR-10, once attacks are saved as 8-bit images"
  select: dataset=cifar10 pixels=uint8 bit_depth=7 calibrate_on=unseen fpr=0.025
  at_least: 0.99
  paper: over 99%, tried on floats only
  why: &on_grid EBD responds to values between grey levels, and 8-bit images have none
- study: ebd_detection
  claim: "4.3.2: nearly all of BIM, MIM, DeepFool and CW are detected at every depth"
  select: dataset=cifar10,imagenet pixels=float attack=bim,mim,deepfool_paper,cw_next,cw_least_likely eps=0.01,0.03,null calibrate_on=unseen fpr=0.025
  at_least: 0.98
  paper: nearly 100% (we ask 98%)
- study: ebd_detection
  claim: "4.3.2: on MNIST, EBD misses most of FGSM"
  select: dataset=mnist pixels=float attack=fgsm eps=0.1,0.3 calibrate_on=unseen fpr=0.025
  at_most: 0.5
- study: ebd_detection
  claim: "4.3.2: on MNIST, 6 bits detect the other attacks best (6 bits less 5 or 7)"
  select: dataset=mnist pixels=float attack=bim,mim,deepfool_paper,cw_next,cw_least_likely eps=0.1,0.3,null bit_depth=6 calibrate_on=unseen fpr=0.025
  minus: bit_depth=5,7
  at_least: 0
  paper: best

- study: ebd_comparison
  claim: "Table 3: EBD detects over 99% of every attack"
  select: pixels=float detector=ebd
  at_least: 0.99
- study: ebd_comparison
  claim: "Table 3: feature squeezing misses FGSM"
  select: pixels=float detector=feature_squeezing attack=fgsm
  at_most: 0.03
  why: &squeezers ours are tuned on validation images, and the paper does not list its squeezers
- study: ebd_comparison
  claim: "Table 3: feature squeezing misses BIM and MIM"
  select: pixels=float detector=feature_squeezing attack=bim,mim
  at_most: 0.05
  why: *squeezers
- study: ebd_comparison
  claim: "Table 3: feature squeezing does not detect DeepFool or CW"
  select: pixels=float detector=feature_squeezing attack=deepfool_paper,cw_next,cw_least_likely
  at_most: 0.05
  paper: not detected (we allow 5%)
  why: the method's own authors report it strongest on these attacks
- study: ebd_comparison
  claim: "Table 3: trapdoor detects FGSM"
  select: pixels=float detector=trapdoor attack=fgsm
  at_least: 0.8
  why: &trapdoor such rates appear only with thresholds from other classes' images, as in the trapdoor authors' code
- study: ebd_comparison
  claim: "Table 3: trapdoor detects BIM and MIM"
  select: pixels=float detector=trapdoor attack=bim,mim
  at_least: 0.99
  why: *trapdoor
- study: ebd_comparison
  claim: "Table 3: trapdoor detects DeepFool"
  select: pixels=float detector=trapdoor attack=deepfool_paper
  at_least: 0.8692
  why: *trapdoor
- study: ebd_comparison
  claim: "Table 3: trapdoor detects CW to the next class"
  select: pixels=float detector=trapdoor attack=cw_next
  at_least: 0.8532
  why: *trapdoor
- study: ebd_comparison
  claim: "Table 3: trapdoor detects CW to the least likely class"
  select: pixels=float detector=trapdoor attack=cw_least_likely
  at_least: 0.988
  why: *trapdoor
- study: ebd_comparison
  claim: "Section 4.4: EBD's time per image"
  select: pixels=float detector=ebd
  figure: scoring_seconds_an_image
  at_most: 0.0004
- study: ebd_comparison
  claim: "Section 4.4: the others take longer per image (theirs less EBD's)"
  select: pixels=float detector=feature_squeezing,trapdoor
  minus: detector=ebd
  figure: scoring_seconds_an_image
  at_least: 0
  paper: 28 ms and 1.5 s against 0.4 ms

- study: ebd_transforms
  claim: "Section 5.1: bit-depth reduction detects no less than non-local means (the difference)"
  select: pixels=float detector=ebd
  minus: detector=ebd_non_local
  at_least: 0
  paper: lower detection
- study: ebd_transforms
  claim: "Section 5.1: bit-depth reduction detects no less than pixel deflection (the difference)"
  select: pixels=float detector=ebd
  minus: detector=ebd_deflection
  at_least: 0
  paper: lower detection
- study: ebd_transforms
  claim: "Section 5.1: bit-depth reduction detects no less than median smoothing (the difference)"
  select: pixels=float detector=ebd
  minus: detector=ebd_median
  at_least: 0
  paper: not suitable

- study: ebd_grid_attacks
  claim: "Section 5.2: EBD detects attacks of 4/255 and 8/255"
  select: pixels=float
  at_least: 0.9
  why: these attacks leave the grey levels only by float32 round-off, which depends on the attack's code
- study: ebd_grid_attacks
  claim: "The same claim, once attacks are saved as 8-bit images"
  select: pixels=uint8
  at_least: 0.9
  paper: over 90%, tried on floats only
  why: *on_grid

- study: lhe_comparison
  claim: "Table III: LHE-ResNet's accuracy on PGD, MNIST"
  select: dataset=mnist detector=lhe_resnet attack=pgd
  figure: balanced_accuracy
  at_least: 0.999
  why: &other_setup the paper's attack settings are not known, and the small scale has a smaller target; ResNet50 as the backbone does no better in the ablation
- study: lhe_comparison
  claim: "Table III: LHE-ResNet's accuracy on DeepFool, MNIST"
  select: dataset=mnist detector=lhe_resnet attack=deepfool
  figure: balanced_accuracy
  at_least: 0.972
  why: *other_setup
- study: lhe_comparison
  claim: "Table IV: LHE-ResNet's accuracy on PGD, CIFAR-10"
  select: dataset=cifar10 detector=lhe_resnet attack=pgd
  figure: balanced_accuracy
  at_least: 0.977
  why: *other_setup
- study: lhe_comparison
  claim: "Table IV: LHE-ResNet's accuracy on DeepFool, CIFAR-10"
  select: dataset=cifar10 detector=lhe_resnet attack=deepfool
  figure: balanced_accuracy
  at_least: 0.968
  why: *other_setup
- study: lhe_comparison
  claim: "Table III: SID's accuracy on PGD, MNIST"
  select: dataset=mnist detector=sid attack=pgd
  figure: balanced_accuracy
  at_least: 0.994
  why: *other_setup
- study: lhe_comparison
  claim: "Table IV: LHE-ResNet's lead over SID on DeepFool, in accuracy"
  select: dataset=cifar10 detector=lhe_resnet attack=deepfool
  minus: detector=sid
  figure: balanced_accuracy
  at_least: 0.115
  why: *other_setup
- study: lhe_comparison
  claim: "Table IV: LHE-ResNet's lead over ESRM on CW, in accuracy"
  select: dataset=cifar10 detector=lhe_resnet attack=cw
  minus: detector=esrm
  figure: balanced_accuracy
  at_least: 0.258
  why: *other_setup
- study: lhe_comparison
  claim: "Table IV: LHE-ResNet's lead over FADetector on DeepFool, in detection rate"
  select: dataset=cifar10 detector=lhe_resnet attack=deepfool
  minus: detector=fadetector
  figure: detection_rate
  at_least: 0.233
  why: *other_setup

- study: lhe_universal
  claim: "UAP cuts the accuracy on ImageNet to 6.3% (1 - accuracy)"
  select: dataset=imagenet detector=lhe_resnet
  figure: error_rate_under_attack
  at_least: 0.937
  why: our UAP is fitted on 200 photos, too few to carry over to others, and by another method
- study: lhe_universal
  claim: "Figure 6: LHE-ResNet's accuracy on UAP, ImageNet"
  select: dataset=imagenet detector=lhe_resnet
  figure: balanced_accuracy
  at_least: 0.982
  why: the paper fits on 10,000 images, and we test on another perturbation than the one fitted on

- study: lhe_transfer
  claim: "Table V: accuracy on the model and attack fitted on, ImageNet"
  select: dataset=imagenet fitted_elsewhere=false
  figure: balanced_accuracy
  at_least: 0.98
  paper: almost 99% (we ask 98%)
  options: scale=paper
  why: *unknown_attacks
- study: lhe_transfer
  claim: "Table V: accuracy on PGD against ResNet152"
  select: dataset=imagenet model=resnet152 attack=pgd fitted_elsewhere=false
  figure: balanced_accuracy
  at_least: 0.999
  options: scale=paper
  why: *unknown_attacks
- study: lhe_transfer
  claim: "The first claim, tried on CIFAR-10"
  select: dataset=cifar10 fitted_elsewhere=false
  figure: balanced_accuracy
  at_least: 0.98
  paper: almost 99%, on ImageNet only
  why: a CIFAR-10 image has a 49th of the pixels to judge by

- study: lhe_ablation
  claim: "Equalising first makes perturbations easier to detect (local less none)"
  select: detector.equalization=local detector.filter=butterworth detector.magnitude=false
  minus: detector.equalization=none
  at_least: 0
  paper: more apparent
  why: on these images the filter alone does better
