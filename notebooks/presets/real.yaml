# Sets that anyone can download: train on Pointing'04, and test on the people who were held out.
03_prepare_datasets: {dataset: pointing04}
04_train_trinet: {dataset: pointing04, minutes: 2}
05_evaluate: {dataset: pointing04, checkpoint: 04_train_trinet/model.safetensors}
06_ssim_pose_classification: {dataset: pointing04, compared_people: 10}
