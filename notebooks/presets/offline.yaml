# Rendered heads only: needs no download.
03_prepare_datasets: {dataset: rendered}
04_train_trinet: {dataset: rendered, minutes: 1}
05_evaluate: {dataset: rendered, checkpoint: 04_train_trinet/model.safetensors}
