"""Real models as ONNX files, for the benchmarks and the conformance checks. They come from the Hugging Face Hub."""

from pathlib import Path

import machine
import onnxruntime
import torch

MINILM = "Xenova/all-MiniLM-L6-v2"
RESNET = "resnet18.a1_in1k"
GPT2 = "distilbert/distilgpt2"
FORTUNES = Path("/usr/share/games/fortunes/wisdom")

Tensors = dict[str, torch.Tensor]


def session(path: Path, threads: int = 0) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run(model: onnxruntime.InferenceSession, inputs: Tensors) -> Tensors:
    values = model.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    return {output.name: torch.from_numpy(value) for output, value in zip(model.get_outputs(), values, strict=True)}


def sentences(count: int) -> list[str]:
    """Sayings of one sentence, from Debian's fortunes."""
    sayings = (" ".join(text.split("\t\t--")[0].split()) for text in FORTUNES.read_text().split("\n%\n"))
    return [saying for saying in sayings if 30 <= len(saying) <= 160][:count]


def minilm() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MINILM, "onnx/model.onnx"))


def minilm_inputs(count: int) -> Tensors:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest, and not to a fixed length
    rows = tokenizer.encode_batch(sentences(count))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: torch.tensor([getattr(row, field) for row in rows]) for name, field in fields.items()}


def export(model: torch.nn.Module, path: Path, name: str, example: torch.Tensor, axes: list[str]) -> None:
    """Exports with PyTorch's defaults. The leading axes of the one input may vary."""
    draft = path.with_name("draft") / path.name
    draft.parent.mkdir(parents=True, exist_ok=True)
    shapes = (dict(enumerate(axes)),)
    torch.onnx.export(
        model.eval(),
        (example,),
        draft,
        input_names=[name],
        output_names=["logits"],
        dynamic_shapes=shapes,
        verbose=False,
    )
    for file in sorted(draft.parent.iterdir(), reverse=True):  # the data file first
        file.rename(path.with_name(file.name))


def exported(name: str) -> Path:
    return Path(machine.TYCHO).parent / f"models-torch-{torch.__version__}" / name


def resnet() -> Path:
    if not (path := exported("resnet18.onnx")).exists():
        import timm

        export(timm.create_model(RESNET, pretrained=True), path, "images", torch.zeros(2, 3, 224, 224), ["batch"])
    return path


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(ids, use_cache=False).logits


def gpt2() -> Path:
    if not (path := exported("distilgpt2.onnx")).exists():
        from transformers import AutoModelForCausalLM

        model = Logits(AutoModelForCausalLM.from_pretrained(GPT2))
        export(model, path, "ids", torch.zeros(2, 8, dtype=torch.int64), ["batch", "seq"])
    return path
