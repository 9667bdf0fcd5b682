defaults:
  - _self_
  - model: cnn
  - attack: pgd
  - detector: ebd
  - trainer: auto
  - dataset: mnist_sample  # after model, because each data set chooses its own
  - attack@fit_attack: null
  - model@fit_model: null
  - model@source_model: null
  - experiment: null
  - override hydra/sweeper: grids
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

bit_depth: auto  # short for detector.bit_depth, and ignored by a detector that has none
pixels: uint8
fpr: 0.025
seed: 0
split_seed: 0

upload:  # the kind of file that every image is saved as, and read back from
  size: input  # or own: photos are attacked and saved at their own size, before the resize and crop
  format: png  # jpeg or webp
  quality: null  # of jpeg and webp; null: 90
  longest_side: 1024  # with size=own, larger photos are first reduced to this

shares:  # of the images that the target never saw
  fit: 0.5
  calibration: 0.2
  evaluation: 0.3
samples:  # null: the whole part, up to dataset.suggested.samples
  fit: null
  calibration: null
  evaluation: null
  per_kind: null  # evaluation images for each further kind of file in an export; null: 32 to 500, by size
skip_evaluation: 0  # leaves out the first evaluation images, to measure on some that were never looked at
calibrate_on: unseen  # or train, for a detector that fits nothing
report_on: evaluation  # or validation, while tuning
controls: auto  # harmless changes to score: all, none, or auto for all only if the detector is fitted on such
record_entropy: false  # for the report: entropies and value histograms, if the detector is a form of EBD
allow_misfit: false  # true runs a model that fits another class order or normalisation far better

scale: small  # or paper: the size of an experiment
study: advsieve
workdir: advsieve-work
data_root: ${workdir}/data
export: null

hydra:
  run:
    dir: ${path:${workdir}}/outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: ${path:${workdir}}/outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  callbacks:
    sweep:
      _target_: advsieve.config.app.SweepOpener
