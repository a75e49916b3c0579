# Rendered heads only: needs no download. A checkpoint's path is within the output folder.
03_prepare_datasets: {dataset: rendered}
04_train_trinet: {dataset: rendered, minutes: 1}
05_evaluate: {dataset: rendered, checkpoint: 04_train_trinet/model.safetensors}
07_ablations: {dataset: rendered, minutes: 2}
