defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.TransformersClassifier
name: microsoft/resnet-50  # on the Hugging Face hub, or a folder that save_pretrained wrote
