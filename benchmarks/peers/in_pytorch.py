"""The networks in PyTorch, channels last, with the product's shortcuts where they carry over."""

import itertools

import torch
import torch._inductor.config
from torch.nn import functional
from worker import Built, Case, band, orthogonalise, uses_muon

VERSION = f"PyTorch {torch.__version__}"
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high" if torch.cuda.is_available() else "highest")
torch._inductor.config.freezing = True  # packs the weights once for inference


def variants(case: Case) -> list[dict[str, str]]:
    torch.compiler.reset()
    modes = ["eager", "compiled"] + ["cuda-graphs"] * (case.platform == "gpu")
    return [{"mode": m, "precision": p} for m, p in itertools.product(modes, case.precisions)]


def standardise(values: torch.Tensor, epsilon: float = 1e-5) -> torch.Tensor:
    return functional.layer_norm(values, values.shape[1:], eps=epsilon)


class Network(torch.nn.Module):
    """Values are NHWC throughout. Convolutions see them as NCHW in channels-last memory."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case, self.names = case._replace(layers={}, images=None), list(case.layers)
        self.kernels, self.biases = torch.nn.ParameterDict(), torch.nn.ParameterDict()
        for name, (kernel, bias) in case.layers.items():
            kernel = torch.tensor(kernel).movedim(-1, 0).contiguous()
            self.kernels[name] = kernel.movedim(-1, 1)
            self.biases[name] = torch.tensor(bias)
            if case.response_norm and kernel.ndim == 4:
                self.register_buffer(f"band_{name}", torch.tensor(band(len(bias))))

    def dense(self, values: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(values, self.kernels[name], self.biases[name])

    def pooled(self, values: torch.Tensor) -> torch.Tensor:
        for name in self.names[:-1]:
            if name.startswith("conv"):
                values = values.permute(0, 3, 1, 2)
                values = functional.conv2d(values, self.kernels[name], self.biases[name], padding=1)
                values = functional.max_pool2d(values, 2).permute(0, 2, 3, 1).tanh()
                if self.case.response_norm:
                    root = torch.rsqrt(1 + values.square() @ getattr(self, f"band_{name}"))
                    values = values * root * root.sqrt()
            else:
                values = self.dense(values.flatten(1), name).tanh()
            values = functional.dropout(values, self.case.dropout, self.training)
        return values

    def residual(self, images: torch.Tensor) -> torch.Tensor:
        cells = standardise(images, 4e-3).reshape(-1, 16, 4, 16, 4).transpose(2, 3)
        values = self.dense(cells.flatten(3), "stem").relu()
        for name in self.names[1:-2]:
            stride = 2 if name.startswith("down") else 1
            new = functional.conv2d(values.permute(0, 3, 1, 2), self.kernels[name], None, stride, 1)
            new = (standardise(new.permute(0, 2, 3, 1)) + self.biases[name]).relu()
            values = new if stride == 2 else values + new
        values = functional.linear(values.flatten(1), self.kernels["dense1"])
        return (standardise(values) + self.biases["dense1"]).relu()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.case.mirror_average and not self.case.training:
            images = torch.cat([images, images.flip(2)])
        return self.dense((self.residual if self.case.residual else self.pooled)(images), "output")


@torch.no_grad()
def muon_step(kernels: list[torch.Tensor], momenta: list[torch.Tensor]) -> None:
    for kernel, momentum in zip(kernels, momenta, strict=True):
        momentum.lerp_(kernel.grad, 0.05)
        matrix = kernel.grad.lerp(momentum, 0.95).flatten(1)
        update = orthogonalise(matrix / (matrix.norm() + 1e-8), torch.t)
        kernel.lerp_(-update.reshape(kernel.shape), 1e-4)


def build(case: Case, mode: str, precision: str) -> Built:
    device = "cuda" if case.platform == "gpu" else "cpu"
    network, images = Network(case).to(device).eval(), torch.tensor(case.images, device=device)
    lowered = torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16")
    tuning = "reduce-overhead" if mode == "cuda-graphs" else None
    forward = torch.compile(network, mode=tuning, dynamic=False, disable=mode == "eager")

    def predict(steps: int, function: torch.nn.Module = forward) -> torch.Tensor:
        with torch.no_grad(), lowered:
            return [function(images) for _ in range(steps)][-1].float().cpu()

    if not case.training:
        return Built(predict(1).numpy(), predict)
    outputs = predict(1, network).numpy()
    by_muon = [kernel for name, kernel in network.kernels.items() if uses_muon(case, name)]
    by_adam = [kernel for name, kernel in network.kernels.items() if not uses_muon(case, name)]
    momenta = [torch.zeros_like(kernel) for kernel in by_muon]
    groups = [{"params": by_adam, "weight_decay": case.l2}, {"params": network.biases.values()}]
    adam = torch.optim.Adam(groups, 1e-4, fused=True)
    network.train()

    def train(steps: int) -> float:
        for _ in range(steps):
            torch.compiler.cudagraph_mark_step_begin()
            network.zero_grad()
            with lowered:
                loss = (forward(images).float() - 1).square().mean()
            loss.backward()
            adam.step()
            muon_step(by_muon, momenta)
        return loss.item()

    return Built(outputs, train)
