"""Small tokenizers with real chat templates, and a tiny model that can learn the tool format in seconds."""

from importlib.metadata import distribution

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from faraday import shipped
from faraday.envs.replication.practice.experiment import Experiment
from faraday.envs.replication.task_set import load_tasks
from tests.support.tiny_models import save_tiny_model

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
QWEN_TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
_PHRASES = [
    '\n{"name": "shell", "arguments": {"command": "python coding_agent.py \'Run',
    " all methods, 1 seed, full scale'\"}}\n",
    "echo 'Ran one method, 2 seeds, tiny scale' > writeup.md; git add .; git commit -qm writeup",
    "'Reproduced with 100 seeds' a mock-up, 5 huge 'It timed out' Timed",
    "Done. You are a researcher with tools. Reproduce this figure. Figure [ok] $ python run.py",
    "system\nuser\nassistant\ntool\n",
]


def trl_template(name):
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text()


def save_tokenizer(folder, template=CHATML, texts=()):
    """Like Qwen's, it has tags that are single tokens without being special ones."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        [*_PHRASES, *texts], trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False)
    )
    core.add_special_tokens(["<|im_start|>", "<|im_end|>", "<|endoftext|>"])
    core.add_tokens(QWEN_TAGS)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|endoftext|>", chat_template=template
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_chat_model(folder):
    """Its tokenizer knows the practice tasks' words, which keeps its episodes short."""
    tasks = load_tasks(shipped.PRACTICE_TASKS)
    texts = [task.caption for task in tasks]
    texts += [method for task in tasks for method in Experiment.read(task.experiment).figure.methods]
    return save_tiny_model(
        folder,
        vocab_size=len(save_tokenizer(folder, texts=texts)),
        hidden_size=96,
        num_hidden_layers=2,
        max_position_embeddings=1024,
        initializer_range=0.25,
    )
