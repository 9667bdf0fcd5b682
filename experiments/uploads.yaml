# @package _global_
# Photos attacked at their own size and saved as people upload them, beside lossless ones of the input size.
defaults:
  - /common/study
  - _self_

study: uploads
hydra:
  sweeper:
    params:
      detector: disagreement,sieve
      dataset: imagenet
      model: resnet50
      upload.size: input
      controls: none
    when:
      dataset=folder:  # of 500 photos, 150 fine-tune the model and 150 are for evaluation
        dataset.train_share: 0.3
        shares.fit: 0.3
        shares.calibration: 0.27
        shares.evaluation: 0.43
    grids:
      - attack: pgd
        upload.size: own
        upload.format: jpeg
        upload.quality: 90,75
      - attack: jpeg_aware
        upload.size: own
        upload.format: jpeg
        upload.quality: 75
      - attack: patch
        upload.size: own
      - attack: deepfool
        attack.margin: 2
        upload.size: own
      - attack: pgd
        controls: all
      - attack: fgsm,bim,mim,deepfool,cw
      - model: timm
        model.name: vit_small_patch16_224.augreg_in21k_ft_in1k
        attack: pgd
        upload.size: own
        upload.format: jpeg
      - dataset: folder
        model: timm
        attack: pgd
        attack.eps: 4/255
        upload.size: own
        upload.format: jpeg
