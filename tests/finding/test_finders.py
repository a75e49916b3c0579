"""The interface between finding faces and reading their poses."""

import numpy as np
import pytest
from PIL import Image

import hptools
from hptools.finding import FixedBox, default_finder, overlap


class BrightSpot:
    """A finder of a user's own, with the two methods that the docs name."""

    def find(self, image, smallest_face):
        return np.array([Image.fromarray(np.asarray(image)).getbbox()], float)

    def refind(self, image, box):
        return self.find(image, 0)[0]


def test_a_finder_of_ones_own_serves_photos_and_video():
    frames = np.zeros((5, 60, 90, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[10:40, 3 * number : 3 * number + 30] = 200
    estimator = hptools.PoseEstimator(finder=BrightSpot())
    assert estimator.predict(frames[2]).boxes.tolist() == [[6, 10, 36, 40]]
    poses = [frame.poses for frame in estimator.track((number / 30, frame) for number, frame in enumerate(frames))]
    assert [(one.faces.tolist(), one.boxes[0, 0]) for one in poses] == [([0], 3 * number) for number in range(5)]


def test_a_fixed_box_in_a_video_gives_what_predict_does(estimator, portraits):
    box = (45, 45, 115, 120)
    frames = hptools.PoseEstimator(finder=FixedBox(box)).track(enumerate(portraits), smoothing=0)
    for frame, photo in zip(frames, portraits, strict=True):
        assert frame.poses.angles == pytest.approx(estimator.predict(photo, box).angles)


def test_mtcnn_finds_a_face_again_nearby_and_not_on_a_wall(portraits):
    finder = default_finder()
    (box,) = finder.find(portraits[0], 20)
    assert overlap(finder.refind(portraits[0], box + 8), box) > 0.9
    assert finder.refind(Image.new("RGB", (160, 160), "grey"), box) is None
