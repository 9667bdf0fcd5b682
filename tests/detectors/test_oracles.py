"""Each baseline against an independent computation, or on a problem whose answer is known.

A case returns a ready detector, images, and a check of their scores. That check must fail on flipped scores.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import pywt
import torch
from scipy import ndimage, special, stats
from scipy.spatial.distance import cdist, cosine, jensenshannon
from skimage import color, data
from skimage.restoration import denoise_nl_means
from sklearn.metrics import roc_auc_score
from torch import nn

from advsieve.detectors import (
    BEYOND,
    CPR,
    ESRM,
    SID,
    DeflectionEBD,
    Examples,
    FADetector,
    FeatureSqueezing,
    MagNet,
    MaxSoftmax,
    MedianEBD,
    MultiLID,
    NonLocalEBD,
    PurifierEBD,
    SpectralDefense,
    TrainingData,
    Trapdoor,
)
from advsieve.detectors.beyond import augmented
from advsieve.detectors.sid import WaveletAverage
from advsieve.features import deflect_pixels
from advsieve.models.target import Target
from advsieve.models.tuned import TunedModel
from advsieve.training.classification import Augmentation
from advsieve.training.task import DRAWS, Recipe

SIDE = 8
RECIPE = Recipe(optimizer="adam", learning_rate=0.02, epochs=60, batch_size=64)
CHECKERBOARD = (torch.arange(SIDE)[:, None] + torch.arange(SIDE)) % 2 * 2.0 - 1


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def train(network, task, recipe):
    """One step on all rows an epoch."""
    columns = [column[torch.arange(len(column))] for column in task.training]
    optimizer = torch.optim.Adam(network.train().parameters(), recipe.learning_rate)
    for _ in range(recipe.epochs):
        optimizer.zero_grad()
        task.objective(network, columns, torch.rand(len(columns[0]), DRAWS))[0].mean().backward()
        optimizer.step()
    network.eval()


@dataclass
class InMemory:
    fit: Examples
    validation: Examples
    seed = 0
    train = staticmethod(train)

    def precompute(self, function, rows):
        return function(rows[torch.arange(len(rows))])


def attached(detector, model):
    detector.attach(TunedModel(model))
    return detector


def fitted(detector, draw_pairs, count=200):
    """`draw_pairs(count)` gives clean images and their attacked versions."""

    def examples():
        clean, attacked = draw_pairs(count)
        return Examples(clean, torch.zeros(count).long(), attacked, torch.ones(count).bool())

    detector.fit(InMemory(examples(), examples()))
    return detector


def equal_to(expected):
    return partial(np.testing.assert_allclose, desired=expected, rtol=1e-4, atol=1e-5)


def separating(detector, draw_pairs):
    """The case in which new attacked images score above new clean ones, across the detector's boundary."""
    is_attacked = np.arange(200) >= 100

    def check(scores):
        assert roc_auc_score(is_attacked, scores) > 0.98
        if detector.boundary is not None:
            assert ((scores > detector.boundary) == is_attacked).mean() > 0.9

    return detector, torch.cat(draw_pairs(100)), check


def linear(weight):
    model = nn.Sequential(nn.Flatten(), nn.Linear(weight[0].numel(), len(weight), bias=False))
    model[1].weight.data = weight.flatten(1).clone()
    return model


def photos():
    crops = np.stack([data.astronaut()[top : top + 24, 180:204] for top in (40, 100, 160, 300)])
    return torch.from_numpy(crops).permute(0, 3, 1, 2)


def photos_on_and_between_levels():
    on_levels = photos() / 255
    return on_levels, (on_levels + torch.rand(on_levels.shape) / 255).clamp(0, 1)


def bits(images):
    return np.array([stats.entropy(np.unique(image, return_counts=True)[1], base=2) for image in images])


def max_softmax():
    images, weight = photos(), torch.randn(5, 3, 24, 24) / 40
    logits = (images / 255).flatten(1).double() @ weight.flatten(1).double().T
    return (
        attached(MaxSoftmax(), linear(weight)),
        images,
        equal_to(1 - special.softmax(logits.numpy(), 1).max(1)),
    )


def feature_squeezing(**chosen):
    images, weight = photos(), torch.randn(5, 3, 24, 24) / 8
    levels = images.numpy()
    in_opencv_order = levels.transpose(0, 2, 3, 1)[..., ::-1].copy()
    denoised = np.stack(
        [cv2.fastNlMeansDenoisingColored(each, None, 9, 9, 3, 11) for each in in_opencv_order]
    )
    squeezed = {
        "bits": np.round(levels / 255 * 15) / 15,
        "median": ndimage.median_filter(levels, (1, 1, 2, 2), mode="nearest") / 255,
        "non_local": denoised[..., ::-1].transpose(0, 3, 1, 2) / 255,
    }

    def probabilities(pixels):
        return special.softmax(np.einsum("nchw,kchw->nk", pixels, weight.numpy()), 1)

    distances = [abs(probabilities(squeezed[name]) - probabilities(levels / 255)).sum(1) for name in chosen]
    detector = FeatureSqueezing(**dict.fromkeys(squeezed) | chosen)
    return attached(detector, linear(weight)), images, equal_to(np.max(distances, 0))


def median_ebd():
    images = torch.cat(photos_on_and_between_levels())
    smoothed = ndimage.median_filter(images.numpy(), (1, 1, 3, 3), mode="nearest")
    return MedianEBD(window=3), images, equal_to(abs(bits(images.numpy()) - bits(smoothed)))


def non_local_ebd():
    images = torch.cat(photos_on_and_between_levels())
    smoothed = [
        denoise_nl_means(image, patch_size=3, patch_distance=5, h=25 / 255, channel_axis=-1)
        for image in images.permute(0, 2, 3, 1).numpy()
    ]
    return NonLocalEBD(), images, equal_to(-abs(bits(images.numpy()) - bits(smoothed)))


def deflection_ebd():
    images = torch.cat(photos_on_and_between_levels())
    deflected = deflect_pixels(images, deflections=30, window=4, sigma=0.02, seed=5)
    expected = -abs(bits(images.numpy()) - bits(deflected.numpy()))
    return DeflectionEBD(deflections=30, window=4, sigma=0.02, seed=5), images, equal_to(expected)


def purifier_ebd():
    """Cutting at one half leaves 1, 2 and 4 even values as they are, and the brighter of 8 as one."""
    network = {"_target_": "torch.nn.Hardtanh", "min_val": 0.0, "max_val": 0.5}
    images = torch.stack([torch.arange(64).view(1, 8, 8) % count / 8 for count in (1, 2, 4, 8)])
    return PurifierEBD(network=network, checkpoint=Path("unread")), images, equal_to([0, 0, 0, 2 - 3])


def waves(count):
    """The wave's phase is random, so no linear function of the pixels finds it."""
    clean, steps = 0.4 + 0.2 * torch.rand(count, 1, SIDE, SIDE), torch.arange(SIDE)
    turns = (2 * steps[:, None] + 3 * steps) / SIDE + torch.rand(count, 1, 1, 1)
    return clean, clean + 0.08 * torch.cos(2 * torch.pi * turns)


def spectral(logarithm):
    detector = fitted(SpectralDefense(logarithm=logarithm), waves)
    assert np.unravel_index(detector.classifier.weight.argmax().item(), (SIDE, SIDE // 2 + 1)) == (2, 3)
    return separating(detector, waves)


def on_and_off_a_cube(count):
    """Clean images fill three dimensions."""
    clean = torch.full((count, 1, SIDE, SIDE), 0.5)
    clean[:, 0, 0, :3] = torch.rand(count, 3)
    return clean, (clean + 0.05 * torch.randn(clean.shape)).clamp(0, 1)


def lid_of_pixels(plain):
    detector = MultiLID(layers=["0"], neighbours=20, references=150, plain=plain, trees=20)
    return fitted(attached(detector, linear(torch.randn(2, SIDE * SIDE))), on_and_off_a_cube, 300)


def multilid(plain):
    return separating(lid_of_pixels(plain), on_and_off_a_cube)


def grey_and_coloured(count):
    grey = (0.2 + 0.6 * torch.rand(count, 1, 4, 4)).expand(-1, 3, -1, -1)
    return grey, grey + 0.2 * (torch.rand(grey.shape) - 0.5)


def fadetector():
    """A code of one channel can rebuild grey maps, and no others."""
    model = nn.Sequential(nn.Identity(), *linear(torch.randn(2, 48)))
    recipe = Recipe(optimizer="adam", learning_rate=0.01, epochs=200, batch_size=64)
    detector = attached(FADetector(channels=3, size=4, layer="0", code=0.3, training=recipe), model)
    return separating(fitted(detector, grey_and_coloured, 60), grey_and_coloured)


def sid():
    """The class is which half is brighter. The target also heeds a checkerboard; the dual cannot."""
    halves = torch.where(torch.arange(SIDE) < SIDE // 2, 1.0, -1.0).expand(SIDE, SIDE)
    weight = halves + 5 * CHECKERBOARD

    def draw_pairs(count):
        signs = torch.randint(2, (count, 1, 1, 1)) * 2 - 1
        clean = 0.5 + 0.05 * signs * halves + 0.01 * torch.randn(count, 1, SIDE, SIDE)
        return clean, clean - 0.02 * signs * CHECKERBOARD  # The target is as sure of the wrong class.

    model, images = linear(torch.stack([weight, -weight])), draw_pairs(100)[0]
    gentle = Recipe(optimizer="adam", learning_rate=0.001, epochs=5, batch_size=64)
    detector = attached(
        SID(size=SIDE, classes=2, wavelet="haar", dual_training=gentle, training=RECIPE), model
    )
    detector.prepare(TrainingData(images, model(images).argmax(1), Augmentation(), model, train))
    return separating(fitted(detector, draw_pairs), draw_pairs)


def trapdoor(**settings):
    """The hidden layer is the image itself, so a signature is the mean image with the trigger blended in."""
    weight, clean, images = torch.randn(3, SIDE * SIDE), *torch.rand(2, 30, 1, SIDE, SIDE)
    detector = Trapdoor(channels=1, size=SIDE, classes=3, training=RECIPE, blend=0.3, **settings)
    fitted(attached(detector, linear(weight)), lambda count: (clean, clean), len(clean))
    mean = clean.mean(0).flatten().numpy()
    signatures = np.tile(mean, (3, 1))
    for signature, places, pattern in zip(signatures, detector.places, detector.patterns, strict=True):
        signature[places] = 0.7 * mean[places] + 0.3 * pattern[0].numpy()
    centre = mean if settings["centred"] else 0
    expected = [
        1 - cosine(pixels - centre, signatures[(weight.numpy() @ pixels).argmax()] - centre)
        for pixels in images.flatten(1).numpy()
    ]
    return detector, images, equal_to(expected)


def esrm(model):
    """An attack is noise where the target looks. A clean image has the same noise on its other side."""
    weight = torch.zeros(3, 1, 16, 16)
    weight[..., :6] = torch.randn(3, 1, 16, 6).sign() / 100

    def draw_pairs(count):
        noise = torch.zeros(count, 1, 16, 16).long()
        noise[..., :6] = torch.randint(-2, 3, (count, 1, 16, 6))
        return (100 + noise.flip(2, 3)).byte(), (100 + noise).byte()

    detector = attached(ESRM(model=model, learners=3), linear(weight))
    return separating(fitted(detector, draw_pairs), draw_pairs)


def cpr(steps):
    """On a linear target of two classes, the worst change takes eps times the L1 norm off the margin."""
    images, weight = 0.1 + 0.8 * torch.rand(8, 3, SIDE, SIDE), torch.randn(2, 3, SIDE, SIDE)
    normal = (weight[0] - weight[1]).flatten().numpy()
    expected = 0.03 * abs(normal).sum() - abs(images.flatten(1).numpy() @ normal)
    detector = attached(CPR(eps=0.03, steps=steps), linear(weight))
    return detector, images, partial(np.testing.assert_allclose, desired=expected, atol=1e-4)


def flat_and_checkered(count):
    clean = (0.3 + 0.4 * torch.rand(count, 1, 1, 1)).expand(-1, 1, SIDE, SIDE)
    return clean, clean + 0.15 * CHECKERBOARD


def fitted_magnet(weight, **settings):
    recipe = Recipe(optimizer="adam", learning_rate=0.02, epochs=80, batch_size=64)
    detector = MagNet(channels=1, noise=0.1, training=recipe, **settings)
    return fitted(attached(detector, linear(weight)), flat_and_checkered, 60)


def magnet_by_error():
    return separating(fitted_magnet(torch.ones(2, SIDE, SIDE), temperatures=()), flat_and_checkered)


def magnet_by_divergence():
    """Clean images are noisy, so the error hides an attack. The target heeds a checkerboard alone."""

    def draw_pairs(count):
        noise = 0.2 * torch.rand(count, 1, 1, 1) * (2 * torch.rand(count, 1, SIDE, SIDE) - 1)
        clean = (
            flat_and_checkered(count)[0] + noise - CHECKERBOARD * (noise * CHECKERBOARD).mean((2, 3), True)
        )
        return clean, clean + 0.04 * CHECKERBOARD

    detector = fitted_magnet(torch.stack([CHECKERBOARD, -CHECKERBOARD]))
    detector.recipe = Recipe(optimizer="adam", learning_rate=1e-9, epochs=1, batch_size=64)
    fitted(detector, draw_pairs)  # It keeps the autoencoder, and learns what is usual for these images.
    errors = detector.signals(torch.cat(draw_pairs(100)))[:, 0].detach()
    assert roc_auc_score(np.arange(200) >= 100, errors) < 0.8
    return separating(detector, draw_pairs)


def beyond(label_weight):
    """The embedding is the mean colour, and the three views are the whole image: plain, darker and grey."""
    images, weight, head = torch.rand(9, 3, 1, 1) * torch.rand(9, 3, SIDE, SIDE), *torch.randn(2, 4, 3)
    pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    detector = BEYOND(side=SIDE, views=3, quorum=2 / 3, label_weight=label_weight, least_area=1)
    detector.encoder.backbone = Target(nn.Sequential(*pooling), [0.2] * 3, [1] * 3)
    detector.encoder.weight, detector.encoder.bias = head, torch.zeros(4)
    detector.draws = torch.tensor([view(), view(jitter=0, brightness=0), view(grey=0)])
    expected = []
    for mean in images.mean((2, 3)).numpy():
        label = np.eye(4)[(weight.numpy() @ mean).argmax()]
        embeddings = np.array([mean, 0.6 * mean, np.full(3, mean @ [0.2989, 0.587, 0.114])]) - 0.2
        distances = [
            label_weight * cosine(head.numpy() @ each, label) + (1 - label_weight) * cosine(each, mean - 0.2)
            for each in embeddings
        ]
        expected.append(np.median(distances))
    return attached(detector, nn.Sequential(*pooling, linear(weight))), images, equal_to(expected)


def view(**draws):
    """The draws of a view of BEYOND's. Those that are not given change nothing."""
    crop = {"area": 1, "ratio": 0.5, "top": 0, "left": 0, "mirror": 0.9}
    colours = {"jitter": 0.9, "grey": 0.9, "hue": 0.5, "brightness": 0.5, "contrast": 0.5, "saturation": 0.5}
    return list((crop | colours | draws).values())


CASES = {
    "cpr": partial(cpr, 10),
    "cpr in one step": partial(cpr, 1),
    "magnet's error": magnet_by_error,
    "magnet's divergence": magnet_by_divergence,
    "beyond": partial(beyond, 0.8),
    "beyond without labels": partial(beyond, 0),
    "max softmax": max_softmax,
    "squeezing bits": partial(feature_squeezing, bits=4),
    "squeezing median": partial(feature_squeezing, median=2),
    "squeezing non-local": partial(feature_squeezing, non_local=(11, 3, 9)),
    "squeezing all": partial(feature_squeezing, bits=4, median=2, non_local=(11, 3, 9)),
    "ebd median": median_ebd,
    "ebd non-local": non_local_ebd,
    "ebd deflection": deflection_ebd,
    "ebd purifier": purifier_ebd,
    "spectral": partial(spectral, logarithm=False),
    "spectral logarithm": partial(spectral, logarithm=True),
    "multilid": partial(multilid, plain=False),
    "lid": partial(multilid, plain=True),
    "fadetector": fadetector,
    "sid": sid,
    "trapdoor of the paper": partial(trapdoor, layer=None, centred=False),
    "trapdoor centred": partial(trapdoor, layer="0", centred=True),
    "esrm": partial(esrm, "srm"),
    "espam": partial(esrm, "spam"),
}


@pytest.mark.parametrize("case", CASES)
def test_scores_meet_their_oracle_and_flipped_ones_do_not(case):
    detector, images, check = CASES[case]()
    scores = detector.score(images).numpy()
    check(scores)
    with pytest.raises(AssertionError):
        check(-scores)


@pytest.mark.parametrize("detector", [NonLocalEBD(), DeflectionEBD()], ids=["non-local", "deflection"])
def test_a_denoisers_sign_puts_values_between_levels_above_8_bit_ones(detector):
    on_levels, between = map(detector.score, photos_on_and_between_levels())
    assert (between > on_levels + 1).all()


def test_magnets_signals_are_the_papers_on_an_odd_side_too():
    images, weight = photos()[..., :23, :23] / 255, torch.randn(5, 3, 23, 23)
    detector = attached(MagNet(pooled=True), linear(weight))
    pixels = images.numpy().astype(float)
    plain, pooled = ((each(2 * images - 1)[..., :23, :23].detach() + 1) / 2 for each in detector.autoencoders)
    expected = [abs(plain.numpy() - pixels).mean((1, 2, 3)), ((pooled.numpy() - pixels) ** 2).mean((1, 2, 3))]
    logits = np.einsum("bnchw,kchw->bnk", np.stack([pixels, pooled]), weight.numpy())
    expected += [jensenshannon(*special.softmax(logits / each, 2), axis=1) ** 2 for each in (10, 40)]
    equal_to(expected)(detector.signals(images).detach().T)


def test_cprs_gradient_is_that_of_its_score():
    detector, images, _ = cpr(10)
    nudge, points = 1e-3 * torch.randn(images.shape), images.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(detector.smooth_score(points).sum(), points)
    change = detector.score(images + nudge) - detector.score(images)
    assert (gradient * nudge).sum((1, 2, 3)).numpy() == pytest.approx(change.numpy(), abs=1e-4)


def test_beyonds_views_crop_mirror_and_turn_the_hue():
    images = photos() / 255
    corner = augmented(images, view(area=0, top=0.99, mirror=0), 0.25)
    assert torch.equal(corner, images[..., 12:, :12].flip(3))
    turned = color.hsv2rgb((color.rgb2hsv(images.permute(0, 2, 3, 1)) + np.array([0.1, 0, 0])) % [1, 2, 2])
    equal_to(turned)(augmented(images, view(jitter=0, hue=1), 0.25).permute(0, 2, 3, 1))


def test_deflection_copies_so_many_pixels_from_within_its_window():
    places = torch.stack(torch.meshgrid(torch.arange(32), torch.arange(32), indexing="ij"))[None]
    moves = (deflect_pixels(places / 32, deflections=40, window=3, sigma=1e-9) * 32 - places).round()
    assert 30 < moves.any(1).sum() <= 40
    assert (moves.min(), moves.max()) == (-3, 3)


def test_multilids_features_are_the_papers_and_lid_is_the_dimension():
    multi, plain, images = lid_of_pixels(False), lid_of_pixels(True), on_and_off_a_cube(100)[0]
    nearest = np.sort(cdist(images.flatten(1), multi.reference))[:, :20]
    equal_to(-np.log(nearest[:, :-1] / nearest[:, -1:]))(multi.features(images))
    assert plain.features(images).median().item() == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("wavelet", ["haar", "sym17"])
def test_sids_layer_averages_pywavelets_bands(wavelet):
    images, layer = torch.rand(2, 3, 12, 12), WaveletAverage(12, wavelet)
    layer.weights.data = torch.tensor([[0.4, 0.3], [0.2, -0.1]])
    bands = pywt.dwtn(images.numpy(), wavelet, "symmetric", axes=(2, 3))
    average = 0.4 * bands["aa"] + 0.3 * bands["ad"] + 0.2 * bands["da"] - 0.1 * bands["dd"]
    zoom = 12 / average.shape[2]
    expected = ndimage.zoom(average, (1, 1, zoom, zoom), order=1, mode="nearest", grid_mode=True)
    equal_to(expected)(layer(images).detach())


def test_a_planted_trigger_leads_to_its_class_and_clean_images_keep_theirs():
    labels = torch.arange(300) % 3
    images = 0.2 * torch.rand(300, 1, SIDE, SIDE) + 0.3 * (torch.arange(SIDE) == labels.view(-1, 1, 1, 1))
    model = nn.Sequential(nn.Flatten(), nn.Linear(SIDE * SIDE, 32), nn.ReLU(), nn.Linear(32, 3))
    detector = Trapdoor(channels=1, size=SIDE, classes=3, training=RECIPE, patches=2, blend=0.8)
    detector.prepare(TrainingData(images, labels, Augmentation(), model, train))
    others = (labels + 1) % 3
    assert (model(images).argmax(1) == labels).float().mean() > 0.95
    assert (model(detector.trigger(images, others)).argmax(1) == others).float().mean() > 0.95


def test_esrms_weights_are_a_linear_models_normalised_gradients():
    weight, images = torch.randn(4, SIDE * SIDE) / 4, torch.rand(6, 1, SIDE, SIDE)
    expected = []
    for probabilities in special.softmax((images.flatten(1) @ weight.T).numpy(), 1):
        gradients = abs(weight.numpy() - probabilities @ weight.numpy())
        others = np.delete(gradients, probabilities.argmax(), 0)
        expected.append((others / others.max(1, keepdims=True)).mean(0))
    detector = attached(ESRM(classes_tried=3), linear(weight))
    equal_to(expected)(detector.modification_chance(images).flatten(1))
