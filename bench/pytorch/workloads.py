"""Real models with random weights, each as a round of steps that can be repeated."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers

Tagger = Callable[[str], contextlib.AbstractContextManager[Any]]


class Workload:
    steps = 0
    model: Any

    def __init__(self, tag: Tagger) -> None:
        torch.manual_seed(0)
        self.tag = tag
        self.outputs: list[Any] = []

    def run_round(self) -> None:
        raise NotImplementedError

    def results(self) -> list[Any]:
        """Everything that an allocator's mistake could have changed."""
        return [*self.outputs, *self.model.state_dict().values()]


class Training(Workload):
    optimizer: Any

    def learn(self, compute_loss: Callable[[], Any]) -> None:
        with self.tag("forward"), torch.autocast("cuda", torch.bfloat16):
            loss = compute_loss()
        with self.tag("backward"):
            loss.backward()
        with self.tag("optimizer"):
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.outputs.append(loss.detach().clone())


class Gpt2(Training):
    """GPT-2 small with AdamW. Every step has a new length."""

    steps = 30

    def __init__(self, tag: Tagger, batch: int = 8, longest: int = 1024) -> None:
        super().__init__(tag)
        with tag("weights"), torch.device("cuda"):
            self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)
        self.batch = batch
        self.longest = longest
        self.lengths = random.Random(0)

    def run_round(self) -> None:
        for _ in range(self.steps):
            self.learn(self.loss)

    def loss(self) -> Any:
        length = self.lengths.randint(self.longest // 8, self.longest)
        tokens = torch.randint(self.model.config.vocab_size, (self.batch, length), device="cuda")
        return self.model(tokens, labels=tokens).loss


class ResNet(Training):
    """ResNet-50 with SGD, on 128 images a step."""

    steps = 10

    def __init__(self, tag: Tagger) -> None:
        super().__init__(tag)
        with tag("weights"), torch.device("cuda"):
            self.model = torchvision.models.resnet50()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)

    def run_round(self) -> None:
        for _ in range(self.steps):
            self.learn(self.loss)

    def loss(self) -> Any:
        images = torch.randn(128, 3, 224, 224, device="cuda")
        labels = torch.randint(1000, (128,), device="cuda")
        return torch.nn.functional.cross_entropy(self.model(images), labels)


class Llama(Workload):
    """A Llama of 1.1 billion parameters, greedily extending 16 prompts. A step is a token."""

    steps = 48

    def __init__(self, tag: Tagger) -> None:
        super().__init__(tag)
        config = transformers.LlamaConfig(
            hidden_size=2048,
            intermediate_size=5632,
            num_hidden_layers=22,
            num_attention_heads=32,
            num_key_value_heads=4,
        )
        with tag("weights"), torch.device("cuda"):
            self.model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        self.model.eval()
        self.lengths = random.Random(0)

    def run_round(self) -> None:
        length = self.lengths.choice((256, 512, 768, 1024))
        with self.tag("generation"):
            prompts = torch.randint(3, self.model.config.vocab_size, (16, length), device="cuda")
            tokens = self.model.generate(
                prompts,
                attention_mask=torch.ones_like(prompts),
                min_new_tokens=self.steps,
                max_new_tokens=self.steps,
                do_sample=False,
                pad_token_id=0,
            )
        self.outputs.append(tokens.cpu())


class Server(Workload):
    """BERT base as an embedding service. A step is a request: a padded batch of texts.

    Four requests are in flight, each on its own stream. A stream takes its next request when its
    last answer has reached the host. Batch sizes and lengths are log-uniform.
    """

    steps = 128
    largest_batch = 256

    def __init__(self, tag: Tagger) -> None:
        super().__init__(tag)
        # cuDNN's attention plans anew for each shape, which would take most of the time.
        torch.backends.cuda.enable_cudnn_sdp(False)
        config = transformers.BertConfig()
        with tag("weights"), torch.device("cuda"):
            self.model = transformers.AutoModel.from_config(config, dtype=torch.bfloat16)
        self.model.eval()
        self.streams = [torch.cuda.Stream() for _ in range(4)]
        for stream in self.streams:
            stream.wait_stream(torch.cuda.current_stream())
        self.shapes = random.Random(0)

    def run_round(self) -> None:
        in_flight: dict[Any, Any] = {}
        for stream in itertools.islice(itertools.cycle(self.streams), self.steps):
            tokens, mask = self.receive()
            if stream in in_flight:
                self.reply(stream, in_flight.pop(stream))
            with self.tag("request"), torch.cuda.stream(stream), torch.no_grad():
                in_flight[stream] = self.embed(tokens, mask)
        for stream, answer in in_flight.items():
            self.reply(stream, answer)

    def receive(self) -> tuple[Any, Any]:
        config = self.model.config
        batch = round(self.largest_batch ** self.shapes.random())
        longest = round(16 * (config.max_position_embeddings / 16) ** self.shapes.random())
        lengths = [longest, *(self.shapes.randint(1, longest) for _ in range(batch - 1))]
        tokens = torch.randint(config.vocab_size, (batch, longest))
        mask = torch.arange(longest) < torch.tensor(lengths)[:, None]
        return tokens.pin_memory(), mask.long().pin_memory()

    def embed(self, tokens: Any, mask: Any) -> Any:
        output = self.model(
            tokens.cuda(non_blocking=True), attention_mask=mask.cuda(non_blocking=True)
        )
        return output.pooler_output.to("cpu", non_blocking=True)

    def reply(self, stream: Any, answer: Any) -> None:
        stream.synchronize()
        self.outputs.append(answer.clone())  # the copy is not pinned


WORKLOADS: dict[str, Callable[[Tagger], Workload]] = {
    "gpt2": Gpt2,
    "llama": Llama,
    "resnet": ResNet,
    "server": Server,
}
