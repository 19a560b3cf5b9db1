"""Runs SAM 2, and a detector that finds an object by its name, with transformers."""

import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import torch
import transformers

from robot_stack.core.types import Image, Mask
from robot_stack.vision.networks import load, model_errors
from robot_stack.vision.segmentation.tracking import MaskPrompt, ObjectNotFoundError

_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MIN_DETECTION_SCORE = 0.01


class Sam:
    """SAM 2 was trained at 1,024 pixels a side, but any multiple of 32 works, and a close-up needs fewer."""

    def __init__(self, name: str, folder: Path, side_px: int) -> None:
        self._failure, self._side_px = f"{name} does not work as SAM 2", side_px
        with model_errors(self._failure):
            settings = json.loads((folder / "config.json").read_text())
            settings["prompt_encoder_config"]["image_size"] = side_px
            settings["vision_config"]["backbone_feature_sizes"] = [[side_px // n] * 2 for n in (4, 8, 16)]
            parts = ("vision_config", "prompt_encoder_config", "mask_decoder_config")
            config = transformers.Sam2Config(**{part: settings[part] for part in parts})
            self._model = load(folder, transformers.Sam2Model, config=config)

    def __call__(self, image: Image, prompt: MaskPrompt) -> list[tuple[float, Mask]]:
        (height, width), side = image.shape[:2], self._side_px
        resized = PIL.Image.fromarray(image).resize((side, side), PIL.Image.Resampling.BICUBIC)
        inputs = {"pixel_values": ((np.asarray(resized) / 255 - _MEAN) / _SPREAD).transpose(2, 0, 1)[None]}
        scale = np.array([side / width, side / height])
        if prompt.points:
            inputs["input_points"] = ((np.array(prompt.points) + 0.5) * scale - 0.5)[None, None]
        if prompt.box:
            corners = np.add(prompt.box, (0, 0, 1, 1)).reshape(2, 2) * scale
            inputs["input_boxes"] = corners.reshape(1, 1, 4)
        with model_errors(self._failure), torch.inference_mode():
            tensors = {key: torch.tensor(one).float().to(self._model.device) for key, one in inputs.items()}
            found = self._model(**tensors, multimask_output=True)
        masks = [cv2.resize(logits, (width, height)) > 0 for logits in found.pred_masks[0, 0].cpu().numpy()]
        return list(zip(found.iou_scores[0, 0].tolist(), masks, strict=True))


class TextDetector:
    """Any of transformers' zero-shot detectors with OWL-ViT's interface."""

    def __init__(self, name: str, folder: Path) -> None:
        self._failure = f"{name} does not work as a text detector"
        with model_errors(self._failure):
            self._model = load(folder, transformers.AutoModelForZeroShotObjectDetection)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._processor = transformers.AutoImageProcessor.from_pretrained(
                folder, backend="pil", trust_remote_code=False
            )

    def __call__(self, image: Image, words: str) -> MaskPrompt:
        height, width = image.shape[:2]
        side = max(height, width)  # Some processors stretch and some pad, and on a square they agree.
        square = np.pad(image, ((0, side - height), (0, side - width), (0, 0)), constant_values=128)
        with model_errors(self._failure), torch.inference_mode():
            text = self._tokenizer([f"a photo of a {words}"], truncation=True, return_tensors="pt")
            pixels = self._processor([PIL.Image.fromarray(square)], return_tensors="pt")
            found = self._model(**text.to(self._model.device), **pixels.to(self._model.device))
        scores = found.logits[0].amax(dim=-1).sigmoid()
        if scores.max() < _MIN_DETECTION_SCORE:
            raise ObjectNotFoundError(f"the detector sees no {words} in its first frame")
        x, y, across, down = (side * found.pred_boxes[0, scores.argmax()]).tolist()
        return MaskPrompt(box=(x - across / 2, y - down / 2, x + across / 2, y + down / 2))
