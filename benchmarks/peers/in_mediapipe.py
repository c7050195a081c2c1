"""Follows faces in a video with MediaPipe's face mesh, for each line of `COUNT PATH` that it reads.

It gives landmarks alone; turning them into angles is left off its clock.
"""

import json
import sys
import time

import cv2
import mediapipe

for line in sys.stdin:
    count, path = line.rstrip("\n").split(" ", 1)
    with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=int(count)) as mesh:
        started, video, found = time.perf_counter(), cv2.VideoCapture(path), []
        while (frame := video.read()[1]) is not None:
            result = mesh.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
            found.append(len(result.multi_face_landmarks or ()))
        print(json.dumps([time.perf_counter() - started, sum(found)]), flush=True)
