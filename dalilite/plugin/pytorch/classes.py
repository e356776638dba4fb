"""The class of the plugin's operator. It stands apart since `ops` imports every operator."""

from dalilite.ops._classes import class_for
from dalilite.plugin.pytorch.fn import torch_python_function

TorchPythonFunction = class_for(torch_python_function, "torch_python_function", __package__)
