_target_: advsieve.data.ExternalImages  # made elsewhere, from the data set's unseen images
path: null  # a folder of files named like their sources, or a .npy or .npz array
knew_detector: false  # for the record: whether they were made to get past the detector
