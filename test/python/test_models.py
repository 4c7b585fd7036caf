"""Models of torchvision and Hugging Face, in tiny configurations."""

import gradus
import pytest
import torch
import torchvision
import transformers as hf
from common import assert_export_follows, assert_trainer_follows
from torch.nn import functional as F

NO_DROPOUT = dict.fromkeys(
    ["hidden_dropout", "activation_dropout", "attention_dropout", "final_dropout", "layerdrop", "mask_time_prob"], 0.0
)


def resnet():
    return torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=5)


def images(*counts):
    return [(torch.randn(count, 3, 40, 40), torch.randint(5, (count,))) for count in counts]


def llama():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=50, num_hidden_layers=2, tie_word_embeddings=True, **sizes))


def sentences(*shapes):
    batches = []
    for shape in shapes:
        tokens, mask = torch.randint(50, shape), torch.ones(shape, dtype=torch.long)
        mask[0, -2:] = 0
        batches.append({"input_ids": tokens, "attention_mask": mask, "labels": tokens.masked_fill(mask == 0, -100)})
    return batches


def wav2vec2(head):
    convolutions = {"conv_dim": (8, 8), "conv_stride": (5, 4), "conv_kernel": (10, 4)}
    positions = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    return head(
        hf.Wav2Vec2Config(vocab_size=9, ctc_loss_reduction="mean", **convolutions, **positions, **sizes, **NO_DROPOUT)
    )


def speech(*counts):
    batches = []
    for count in counts:
        labels, mask = torch.randint(1, 9, (count, 5)), torch.ones(count, 400, dtype=torch.long)
        labels[0, 3:], mask[0, 300:] = -100, 0
        batches.append({"input_values": torch.randn(count, 400), "attention_mask": mask, "labels": labels})
    return batches


pytestmark = pytest.mark.filterwarnings("error:gradus")


def test_resnet(tmp_path):
    assert_export_follows(resnet(), images(4, 4, 3, 4), tmp_path, loss=F.cross_entropy, tolerance=1e-3)


def test_llama(tmp_path):
    assert_export_follows(llama(), sentences((2, 8), (2, 8), (3, 8), (1, 8), (2, 8)), tmp_path)


def test_a_step_copies_no_weights_of_a_loaded_model(tmp_path):
    llama().save_pretrained(tmp_path)
    model = hf.LlamaForCausalLM.from_pretrained(tmp_path)
    trainer = gradus.Trainer(model)
    trainer.step(**sentences((2, 8))[0])
    assert not [name for name, tensor in model.named_parameters() if type(tensor) is torch.nn.Parameter]


def test_llama_on_sentences_of_changing_length():
    assert_trainer_follows(llama(), sentences((2, 8), (2, 11), (3, 5), (2, 8)))


def test_a_mixture_of_experts():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_key_value_heads": 2}
    model = hf.MixtralForCausalLM(hf.MixtralConfig(vocab_size=50, num_hidden_layers=1, num_local_experts=3, **sizes))
    assert_trainer_follows(model, sentences((2, 8), (2, 8), (2, 8)))


def test_wav2vec2_with_ctc(tmp_path):
    assert_export_follows(wav2vec2(hf.Wav2Vec2ForCTC), speech(2, 2, 3, 1, 2), tmp_path)


def test_wav2vec2_classifier_with_a_frozen_feature_encoder(tmp_path):
    model = wav2vec2(hf.Wav2Vec2ForSequenceClassification)
    model.freeze_feature_encoder()
    batches = [{"input_values": torch.randn(count, 400), "labels": torch.randint(2, (count,))} for count in (2, 3, 2)]
    assert_export_follows(model, batches, tmp_path)
