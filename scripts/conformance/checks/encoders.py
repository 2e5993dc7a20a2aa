"""Real encoders against sentence-transformers: embeddings, one step's gradients, and the folder that Tycho saves."""

import banking
import torch
from checker import Checker
from safetensors.torch import load_file

MODELS = [
    banking.MODEL,
    "sentence-transformers/all-mpnet-base-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
]
TEXTS = [
    "My card has not arrived yet.",
    "Why was I charged twice for one coffee?",
    "Ein Überweisungsauftrag, 送金, перевод 💳",
    "ok",
    " ".join(f"payment number {i} is late" for i in range(30)),  # beyond MPNet's farthest distance
    "How do I top up by bank transfer?",
]
TOLERANCE = 1e-4  # of the largest value


def run(checker: Checker) -> None:
    from sentence_transformers import SentenceTransformer

    labels = torch.tensor([1.0, 0.0, 1.0])
    texts = banking.write(checker.scratch / "texts.csv", [(text, "") for text in TEXTS])
    for name in MODELS:
        folder = checker.scratch / name.replace("/", "-")
        ours = checker.tycho("encoders", {"labels": labels}, name, texts, folder)["embeddings"]
        model = SentenceTransformer(name, device="cpu").eval()
        embeddings = model(model.tokenize(TEXTS))["sentence_embedding"]
        bound = TOLERANCE * embeddings.abs().max().item()
        checker.close(f"{name}: embeddings", ours, embeddings, bound)
        reloaded = SentenceTransformer(str(folder), device="cpu").encode(TEXTS, convert_to_tensor=True)
        checker.close(f"{name}: saved, and loaded by Python", reloaded, embeddings, bound)

        torch.nn.functional.mse_loss(torch.cosine_similarity(*embeddings.chunk(2)), labels).backward()
        gradients = load_file(f"{folder}-gradients/model.safetensors")
        theirs = {key: value.grad for key, value in model[0].auto_model.named_parameters() if value.grad is not None}
        largest = max(gradient.abs().max().item() for gradient in theirs.values())
        worst = max((gradients[key] - gradient).abs().max().item() for key, gradient in theirs.items()) / largest
        checker.expect(f"{name}: {len(theirs)} gradients", worst < TOLERANCE, f"differ by {worst:.2g} of the largest")
