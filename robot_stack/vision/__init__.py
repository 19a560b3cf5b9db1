"""Everything that works on images: camera calibration, segmentation, augmentation and pretrained encoders.

calibration/, segmentation/ and augment/ each say where to start. viewpoint_check.py detects a bumped camera,
and vectors.py computes and caches the features of images and texts.
"""
