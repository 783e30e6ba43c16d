"""Examples for the breast network."""

from torch.nn import functional

from training import anatomy, imaging
from training.draws import blur, mix, sample
from training.examples import Examples
from training.real_scenes import ImagePack, transplant

BREAST_SHAPE = (160, 192)
_FEATURE_STRIDE = 16  # of the decoder level that imitates the pretrained features


def breast_examples(livers: ImagePack, breasts: ImagePack, count: int) -> Examples:
    """Make whole breast images. In place of weights, they have the features to be imitated."""
    drawn = breasts.draw(count)
    draws = drawn.draws
    zoom = mix(draws.scale(0.85, 1.05), draws.scale(0.55, 1.35), draws.bernoulli(0.5))
    size = [drawn.width * zoom * draws.scale(0.75, 1.2), zoom * draws.scale(0.88, 1.12)]
    # The skin stays near the top of the image, as it is under a probe.
    spare = (drawn.width - size[0]).abs() / 2 + 0.05
    centre = [drawn.width / 2 + draws.around(spare), size[1] / 2 + draws.uniform(-0.06, 0.08)]
    scene = drawn.window(BREAST_SHAPE, centre, size, tilt=0.18)
    original = scene.lesion
    scene.level = scene.level * (1 + blur(original, 2) * draws.around(0.3) * draws.bernoulli(0.3))
    transplant(scene, breasts, 0.3)
    transplant(scene, livers, 0.05)
    anatomy.add_gain(scene, 0.35)
    across, down, scanned, pasted = (
        functional.avg_pool2d(channel, _FEATURE_STRIDE)
        for channel in (scene.view.x, scene.view.y, scene.scanned, scene.lesion - original)
    )
    features = breasts.features[drawn.which].float()
    features = sample(features, 2 * across / drawn.width - 1, 2 * down - 1, "border")
    features = features * (scanned > 0.5) * (blur(pasted, 1) < 0.02)
    return Examples(imaging.render_bmode(scene, 0.08), scene.lesion, features)
