"""It starts CUDA as it is imported, as torch.sparse._triton_ops does."""

import torch

torch.cuda.synchronize()
