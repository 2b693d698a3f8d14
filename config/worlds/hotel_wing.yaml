# A corridor and six guest rooms of one layout. 201 has a family, 202 a guest on weeknights, 203 a
# late sleeper, and 204 a guest who comes back from breakfast. 205 and 206 are mostly vacant.
# The guests in 201 and 204 bring in sand from the beach, so the dirt is very uneven.
name: hotel_wing
robot_map: hotel_wing.map.yaml
areas: hotel_wing.areas.yaml
dock: [-0.3, 0, 0]
places: {far_end: [9.9, 0]}
soiling: {corridor: 0.2, 201: 2.0, 202: 0.15, 203: 0.15, 204: 1.5, 205: 0.15, 206: 0.15}
x-doors:
- &door_201 {kind: tall, box: [0.675, 0.8, 0.85, 0.04, 0], name: door}
- &door_202 {kind: tall, box: [1.295, -0.8, 0.85, 0.04, 0], name: door}
- &door_203 {kind: tall, box: [5.825, 0.8, 0.85, 0.04, 0], name: door}
- &door_204 {kind: tall, box: [6.445, -0.8, 0.85, 0.04, 0], name: door}
- &door_205 {kind: tall, box: [7.275, 0.8, 0.85, 0.04, 0], name: door}
- &door_206 {kind: tall, box: [9.745, -0.8, 0.85, 0.04, 0], name: door}
fixed:
- {kind: tall, box: [-0.65, 0, 0.1, 1.7, 0]}
- {kind: tall, box: [10.47, 0, 0.1, 1.7, 0]}
- {kind: tall, box: [-0.225, 0.8, 0.95, 0.1, 0]}
- {kind: tall, box: [3.25, 0.8, 4.3, 0.1, 0]}
- {kind: tall, box: [6.55, 0.8, 0.6, 0.1, 0]}
- {kind: tall, box: [9.11, 0.8, 2.82, 0.1, 0]}
- {kind: tall, box: [-0.05, 2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [3.25, 2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [6.55, 2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [9.85, 2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [4.9, 4.7, 10, 0.1, 0]}
- {kind: tall, box: [0.085, -0.8, 1.57, 0.1, 0]}
- {kind: tall, box: [3.87, -0.8, 4.3, 0.1, 0]}
- {kind: tall, box: [8.095, -0.8, 2.45, 0.1, 0]}
- {kind: tall, box: [10.345, -0.8, 0.35, 0.1, 0]}
- {kind: tall, box: [0.57, -2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [3.87, -2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [7.17, -2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [10.47, -2.75, 0.1, 3.8, 0]}
- {kind: tall, box: [5.52, -4.7, 10, 0.1, 0]}
# 201
- {kind: tall, box: [2.2, 2.81, 2, 1.4, 0], name: bed}
- {kind: low, box: [2.165, 2.81, 2.07, 1.54, 0], name: plinth}
- {kind: tall, box: [3, 1.82, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [3, 3.8, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [2.545, 1.1, 1.31, 0.5, 0], name: wardrobe}
- {kind: tall, box: [0.96, 4.45, 0.04, 0.4, 0], name: desk}
- {kind: tall, disc: [0.06, 2.19, 0.02], name: rack}
- {kind: low, box: [0.22, 2.19, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [0.06, 2.81, 0.02], name: rack}
- {kind: low, box: [0.22, 2.81, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [2.19, 4.45, 0.02], name: lamp}
- {kind: low, disc: [2.19, 4.45, 0.16], name: lamp foot}
# 202
- {kind: tall, box: [2.82, -2.82, 2, 1.4, 0], name: bed}
- {kind: low, box: [2.785, -2.82, 2.07, 1.54, 0], name: plinth}
- {kind: tall, box: [3.62, -1.83, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [3.62, -3.81, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [3.165, -1.1, 1.31, 0.5, 0], name: wardrobe}
- {kind: tall, box: [1.6, -4.45, 0.04, 0.4, 0], name: desk}
- {kind: tall, disc: [0.68, -2.3, 0.02], name: rack}
- {kind: low, box: [0.84, -2.3, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [0.68, -2.92, 0.02], name: rack}
- {kind: low, box: [0.84, -2.92, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [2.83, -4.47, 0.02], name: lamp}
- {kind: low, disc: [2.83, -4.47, 0.16], name: lamp foot}
# 203
- {kind: tall, box: [4.3, 2.79, 2, 1.4, 0], name: bed}
- {kind: low, box: [4.335, 2.79, 2.07, 1.54, 0], name: plinth}
- {kind: tall, box: [3.5, 1.8, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [3.5, 3.78, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [3.95, 1.1, 1.3, 0.5, 0], name: wardrobe}
- {kind: tall, box: [5.51, 4.45, 0.04, 0.4, 0], name: desk}
- {kind: tall, disc: [6.44, 2.18, 0.02], name: rack}
- {kind: low, box: [6.28, 2.18, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [6.44, 2.8, 0.02], name: rack}
- {kind: low, box: [6.28, 2.8, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [4.25, 4.43, 0.02], name: lamp}
- {kind: low, disc: [4.25, 4.43, 0.16], name: lamp foot}
# 204
- {kind: tall, box: [4.92, -2.81, 2, 1.4, 0], name: bed}
- {kind: low, box: [4.955, -2.81, 2.07, 1.54, 0], name: plinth}
- {kind: tall, box: [4.12, -1.82, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [4.12, -3.8, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [4.57, -1.1, 1.3, 0.5, 0], name: wardrobe}
- {kind: tall, box: [6.15, -4.45, 0.04, 0.4, 0], name: desk}
- {kind: tall, disc: [7.06, -2.26, 0.02], name: rack}
- {kind: low, box: [6.9, -2.26, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [7.06, -2.88, 0.02], name: rack}
- {kind: low, box: [6.9, -2.88, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [4.9, -4.42, 0.02], name: lamp}
- {kind: low, disc: [4.9, -4.42, 0.16], name: lamp foot}
# 205
- {kind: tall, box: [8.8, 2.78, 2, 1.4, 0], name: bed}
- {kind: low, box: [8.765, 2.78, 2.07, 1.54, 0], name: plinth}
- {kind: tall, box: [9.6, 1.79, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [9.6, 3.77, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [9.15, 1.1, 1.3, 0.5, 0], name: wardrobe}
- {kind: tall, box: [7.62, 4.45, 0.04, 0.4, 0], name: desk}
- {kind: tall, disc: [6.66, 2.21, 0.02], name: rack}
- {kind: low, box: [6.82, 2.21, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [6.66, 2.83, 0.02], name: rack}
- {kind: low, box: [6.82, 2.83, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [8.8, 4.45, 0.02], name: lamp}
- {kind: low, disc: [8.8, 4.45, 0.16], name: lamp foot}
# 206
- {kind: tall, box: [8.22, -2.79, 2, 1.4, 0], name: bed}
- {kind: low, box: [8.255, -2.79, 2.07, 1.54, 0], name: plinth}
- {kind: tall, box: [7.42, -1.8, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [7.42, -3.78, 0.4, 0.4, 0], name: nightstand}
- {kind: tall, box: [7.865, -1.1, 1.29, 0.5, 0], name: wardrobe}
- {kind: tall, box: [9.44, -4.45, 0.04, 0.4, 0], name: desk}
- {kind: tall, disc: [10.36, -2.27, 0.02], name: rack}
- {kind: low, box: [10.2, -2.27, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [10.36, -2.89, 0.02], name: rack}
- {kind: low, box: [10.2, -2.89, 0.4, 0.04, 0], name: rack foot}
- {kind: tall, disc: [8.21, -4.42, 0.02], name: lamp}
- {kind: low, disc: [8.21, -4.42, 0.16], name: lamp foot}
days:
- starts: 2027-03-01 09:32
  objects:
  - {<<: *door_202, during: [[80, 240]]}
  - {<<: *door_203, during: [[0, 320]]}
  - {kind: tall, disc: [0.46, 4.18, 0.03]}
  - {kind: low, disc: [0.46, 4.18, 0.24], name: chair}
  - {kind: low, box: [1.53, 1.19, 0.4, 0.24, -0.8], name: bag}
  - {kind: tall, disc: [1.02, -4.14, 0.03]}
  - {kind: low, disc: [1.02, -4.14, 0.24], name: chair}
  - {kind: tall, disc: [5.97, 4.16, 0.03]}
  - {kind: low, disc: [5.97, 4.16, 0.24], name: chair}
  - {kind: low, box: [4.85, 1.12, 0.28, 0.22, 0.8], name: shoes}
  - {kind: low, box: [4.29, 4.05, 0.4, 0.24, 0.2], name: bag}
  - {kind: tall, box: [4.81, 4.34, 0.45, 0.26, 0.8], name: suitcase}
  - {kind: tall, disc: [6.62, -4.08, 0.03]}
  - {kind: low, disc: [6.62, -4.08, 0.24], name: chair}
  - {kind: low, box: [5.13, -4.17, 0.28, 0.22, -0.9], name: shoes}
  - {kind: low, box: [4.91, -3.86, 0.4, 0.24, -0.8], name: bag}
  - {kind: tall, disc: [7.01, 4.1, 0.03]}
  - {kind: low, disc: [7.01, 4.1, 0.24], name: chair}
  - {kind: low, box: [8.58, 1.63, 0.28, 0.22, 1.5], name: shoes}
  - {kind: tall, box: [9.09, 1.77, 0.45, 0.26, -0.4], name: suitcase}
  - {kind: tall, disc: [9.97, -4.2, 0.03]}
  - {kind: low, disc: [9.97, -4.2, 0.24], name: chair}
- starts: 2027-03-02 09:31
  soiling: {205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_201, during: [[0, end]]}
  - {<<: *door_203, during: [[0, 450]]}
  - {<<: *door_204, during: [[590, end]]}
  - {kind: tall, disc: [0.49, 4.24, 0.03]}
  - {kind: low, disc: [0.49, 4.24, 0.24], name: chair}
  - {kind: low, box: [2.52, 1.82, 0.28, 0.22, -0.8], name: shoes}
  - {kind: low, box: [0.25, 3.4, 0.4, 0.24, 1.2], name: bag}
  - {kind: tall, disc: [1.07, -4.07, 0.03]}
  - {kind: low, disc: [1.07, -4.07, 0.24], name: chair}
  - {kind: low, box: [3.02, -1.61, 0.28, 0.22, 0.1], name: shoes}
  - {kind: tall, disc: [5.98, 4.19, 0.03]}
  - {kind: low, disc: [5.98, 4.19, 0.24], name: chair}
  - {kind: low, box: [3.86, 3.81, 0.28, 0.22, 0.3], name: shoes}
  - {kind: tall, box: [4.83, 1.3, 0.45, 0.26, -0.8], name: suitcase}
  - {kind: tall, disc: [6.57, -4.13, 0.03]}
  - {kind: low, disc: [6.57, -4.13, 0.24], name: chair}
  - {kind: tall, disc: [7.03, 4.19, 0.03]}
  - {kind: low, disc: [7.03, 4.19, 0.24], name: chair}
  - {kind: tall, disc: [9.93, -4.14, 0.03]}
  - {kind: low, disc: [9.93, -4.14, 0.24], name: chair}
- starts: 2027-03-03 09:32
  soiling: {205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_202, during: [[200, 450]]}
  - {<<: *door_203, during: [[0, 530]]}
  - {kind: tall, disc: [0.51, 4.24, 0.03]}
  - {kind: low, disc: [0.51, 4.24, 0.24], name: chair}
  - {kind: low, box: [2.36, 4, 0.4, 0.24, -0.8], name: bag}
  - {kind: tall, disc: [1.03, -4.16, 0.03]}
  - {kind: low, disc: [1.03, -4.16, 0.24], name: chair}
  - {kind: tall, disc: [6.03, 4.13, 0.03]}
  - {kind: low, disc: [6.03, 4.13, 0.24], name: chair}
  - {kind: low, box: [5.32, 4.38, 0.28, 0.22, 1.4], name: shoes}
  - {kind: tall, disc: [6.6, -4.14, 0.03]}
  - {kind: low, disc: [6.6, -4.14, 0.24], name: chair}
  - {kind: low, box: [4.81, -3.88, 0.4, 0.24, -0.7], name: bag}
  - {kind: tall, box: [5.87, -3.95, 0.45, 0.26, -1.3], name: suitcase}
  - {kind: tall, disc: [7.09, 4.21, 0.03]}
  - {kind: low, disc: [7.09, 4.21, 0.24], name: chair}
  - {kind: tall, disc: [9.92, -4.16, 0.03]}
  - {kind: low, disc: [9.92, -4.16, 0.24], name: chair}
- starts: 2027-03-04 09:30
  soiling: {205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_203, during: [[0, 430]]}
  - {kind: tall, disc: [0.44, 4.18, 0.03]}
  - {kind: low, disc: [0.44, 4.18, 0.24], name: chair}
  - {kind: low, box: [1.65, 1.87, 0.28, 0.22, 1.1], name: shoes}
  - {kind: tall, disc: [1.09, -4.21, 0.03]}
  - {kind: low, disc: [1.09, -4.21, 0.24], name: chair}
  - {kind: low, box: [3.03, -3.9, 0.4, 0.24, 1.1], name: bag}
  - {kind: tall, disc: [5.97, 4.14, 0.03]}
  - {kind: low, disc: [5.97, 4.14, 0.24], name: chair}
  - {kind: low, box: [5.1, 1.79, 0.4, 0.24, -0.5], name: bag}
  - {kind: tall, box: [4.24, 1.69, 0.45, 0.26, 0], name: suitcase}
  - {kind: tall, disc: [6.66, -4.14, 0.03]}
  - {kind: low, disc: [6.66, -4.14, 0.24], name: chair}
  - {kind: tall, disc: [7.05, 4.16, 0.03]}
  - {kind: low, disc: [7.05, 4.16, 0.24], name: chair}
  - {kind: tall, disc: [9.96, -4.2, 0.03]}
  - {kind: low, disc: [9.96, -4.2, 0.24], name: chair}
- starts: 2027-03-05 09:32
  soiling: {202: 0.05, 206: 0.05}
  objects:
  - {<<: *door_203, during: [[0, 380]]}
  - {<<: *door_204, during: [[380, end]]}
  - {<<: *door_205, during: [[0, end]]}
  - {kind: tall, disc: [0.46, 4.13, 0.03]}
  - {kind: low, disc: [0.46, 4.13, 0.24], name: chair}
  - {kind: tall, disc: [1.05, -4.1, 0.03]}
  - {kind: low, disc: [1.05, -4.1, 0.24], name: chair}
  - {kind: tall, disc: [6, 4.17, 0.03]}
  - {kind: low, disc: [6, 4.17, 0.24], name: chair}
  - {kind: low, box: [4.4, 1.73, 0.28, 0.22, -0.2], name: shoes}
  - {kind: tall, disc: [6.62, -4.1, 0.03]}
  - {kind: low, disc: [6.62, -4.1, 0.24], name: chair}
  - {kind: low, box: [4.99, -1.54, 0.28, 0.22, 0.7], name: shoes}
  - {kind: low, box: [5.44, -1.24, 0.4, 0.24, 0.3], name: bag}
  - {kind: tall, box: [5.63, -1.72, 0.45, 0.26, 1.4], name: suitcase}
  - {kind: tall, disc: [7.04, 4.1, 0.03]}
  - {kind: low, disc: [7.04, 4.1, 0.24], name: chair}
  - {kind: low, box: [6.98, 2.48, 0.28, 0.22, 0.4], name: shoes}
  - {kind: tall, box: [8.27, 4.33, 0.45, 0.26, -0.7], name: suitcase}
  - {kind: tall, disc: [9.91, -4.19, 0.03]}
  - {kind: low, disc: [9.91, -4.19, 0.24], name: chair}
- starts: 2027-03-06 09:29
  soiling: {202: 0.05}
  objects:
  - {<<: *door_204, during: [[620, end]]}
  - {kind: tall, disc: [0.52, 4.15, 0.03]}
  - {kind: low, disc: [0.52, 4.15, 0.24], name: chair}
  - {kind: low, box: [1.9, 1.76, 0.28, 0.22, 1.1], name: shoes}
  - {kind: low, box: [1.47, 4.37, 0.4, 0.24, 0.2], name: bag}
  - {kind: tall, disc: [1.1, -4.09, 0.03]}
  - {kind: low, disc: [1.1, -4.09, 0.24], name: chair}
  - {kind: tall, disc: [6, 4.19, 0.03]}
  - {kind: low, disc: [6, 4.19, 0.24], name: chair}
  - {kind: low, box: [4.75, 4.39, 0.28, 0.22, 1], name: shoes}
  - {kind: tall, disc: [6.7, -4.07, 0.03]}
  - {kind: low, disc: [6.7, -4.07, 0.24], name: chair}
  - {kind: low, box: [4.93, -3.82, 0.28, 0.22, -0.3], name: shoes}
  - {kind: tall, disc: [7.02, 4.14, 0.03]}
  - {kind: low, disc: [7.02, 4.14, 0.24], name: chair}
  - {kind: low, box: [9.16, 1.83, 0.28, 0.22, 1.2], name: shoes}
  - {kind: low, box: [6.83, 3.39, 0.4, 0.24, 0.3], name: bag}
  - {kind: tall, disc: [9.91, -4.2, 0.03]}
  - {kind: low, disc: [9.91, -4.2, 0.24], name: chair}
  - {kind: low, box: [9.2, -4.33, 0.28, 0.22, 1.2], name: shoes}
  - {kind: low, box: [8.48, -3.99, 0.4, 0.24, -0.2], name: bag}
- starts: 2027-03-07 09:29
  soiling: {202: 0.05, 203: 0.05, 205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_204, during: [[640, end]]}
  - {kind: tall, disc: [0.53, 4.14, 0.03]}
  - {kind: low, disc: [0.53, 4.14, 0.24], name: chair}
  - {kind: low, box: [2.98, 4.31, 0.28, 0.22, 0.4], name: shoes}
  - {kind: low, box: [1.32, 1.16, 0.4, 0.24, -0.2], name: bag}
  - {kind: tall, box: [2.49, 1.79, 0.45, 0.26, 1.4], name: suitcase}
  - {kind: tall, disc: [1.07, -4.15, 0.03]}
  - {kind: low, disc: [1.07, -4.15, 0.24], name: chair}
  - {kind: tall, disc: [6.1, 4.15, 0.03]}
  - {kind: low, disc: [6.1, 4.15, 0.24], name: chair}
  - {kind: tall, disc: [6.67, -4.16, 0.03]}
  - {kind: low, disc: [6.67, -4.16, 0.24], name: chair}
  - {kind: low, box: [4.72, -1.77, 0.28, 0.22, -1.2], name: shoes}
  - {kind: low, box: [4.34, -4.25, 0.4, 0.24, -0.4], name: bag}
  - {kind: tall, disc: [7.02, 4.17, 0.03]}
  - {kind: low, disc: [7.02, 4.17, 0.24], name: chair}
  - {kind: tall, disc: [9.91, -4.22, 0.03]}
  - {kind: low, disc: [9.91, -4.22, 0.24], name: chair}
- starts: 2027-03-08 09:28
  soiling: {205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_203, during: [[0, 770]]}
  - {kind: tall, disc: [0.46, 4.21, 0.03]}
  - {kind: low, disc: [0.46, 4.21, 0.24], name: chair}
  - {kind: low, box: [2.03, 4.08, 0.28, 0.22, -1.4], name: shoes}
  - {kind: tall, disc: [1.13, -4.14, 0.03]}
  - {kind: low, disc: [1.13, -4.14, 0.24], name: chair}
  - {kind: low, box: [1.03, -2.15, 0.28, 0.22, 0], name: shoes}
  - {kind: tall, box: [3.3, -4.32, 0.45, 0.26, 0], name: suitcase}
  - {kind: tall, disc: [6.04, 4.17, 0.03]}
  - {kind: low, disc: [6.04, 4.17, 0.24], name: chair}
  - {kind: low, box: [6.27, 3.49, 0.4, 0.24, -0.5], name: bag}
  - {kind: tall, disc: [6.55, -4.1, 0.03]}
  - {kind: low, disc: [6.55, -4.1, 0.24], name: chair}
  - {kind: low, box: [6.86, -1.76, 0.28, 0.22, -0.9], name: shoes}
  - {kind: low, box: [4.95, -3.94, 0.4, 0.24, -0.4], name: bag}
  - {kind: tall, disc: [7.05, 4.23, 0.03]}
  - {kind: low, disc: [7.05, 4.23, 0.24], name: chair}
  - {kind: tall, disc: [9.9, -4.17, 0.03]}
  - {kind: low, disc: [9.9, -4.17, 0.24], name: chair}
- starts: 2027-03-09 09:32
  soiling: {205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_204, during: [[570, end]]}
  - {kind: tall, disc: [0.47, 4.13, 0.03]}
  - {kind: low, disc: [0.47, 4.13, 0.24], name: chair}
  - {kind: low, box: [0.23, 3.63, 0.4, 0.24, -0.8], name: bag}
  - {kind: tall, disc: [1.06, -4.14, 0.03]}
  - {kind: low, disc: [1.06, -4.14, 0.24], name: chair}
  - {kind: low, box: [2.34, -4.4, 0.28, 0.22, 0.8], name: shoes}
  - {kind: low, box: [2.71, -3.84, 0.4, 0.24, 1.2], name: bag}
  - {kind: tall, disc: [6, 4.17, 0.03]}
  - {kind: low, disc: [6, 4.17, 0.24], name: chair}
  - {kind: low, box: [5.48, 1.76, 0.28, 0.22, -0.8], name: shoes}
  - {kind: low, box: [4.31, 1.77, 0.4, 0.24, 0], name: bag}
  - {kind: tall, disc: [6.63, -4.12, 0.03]}
  - {kind: low, disc: [6.63, -4.12, 0.24], name: chair}
  - {kind: low, box: [4.81, -1.57, 0.28, 0.22, -0.7], name: shoes}
  - {kind: tall, disc: [7.05, 4.22, 0.03]}
  - {kind: low, disc: [7.05, 4.22, 0.24], name: chair}
  - {kind: tall, disc: [9.87, -4.21, 0.03]}
  - {kind: low, disc: [9.87, -4.21, 0.24], name: chair}
- starts: 2027-03-10 09:32
  soiling: {205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_203, during: [[0, 450]]}
  - {kind: tall, disc: [0.51, 4.11, 0.03]}
  - {kind: low, disc: [0.51, 4.11, 0.24], name: chair}
  - {kind: low, box: [1.32, 1.86, 0.28, 0.22, 0.6], name: shoes}
  - {kind: low, box: [2.64, 4.37, 0.4, 0.24, 1.4], name: bag}
  - {kind: tall, box: [1.26, 4.31, 0.45, 0.26, -0.3], name: suitcase}
  - {kind: tall, disc: [1.08, -4.16, 0.03]}
  - {kind: low, disc: [1.08, -4.16, 0.24], name: chair}
  - {kind: low, box: [2.13, -1.79, 0.28, 0.22, -1.3], name: shoes}
  - {kind: tall, disc: [6.05, 4.12, 0.03]}
  - {kind: low, disc: [6.05, 4.12, 0.24], name: chair}
  - {kind: low, box: [6.24, 1.79, 0.28, 0.22, 0.5], name: shoes}
  - {kind: tall, disc: [6.58, -4.21, 0.03]}
  - {kind: low, disc: [6.58, -4.21, 0.24], name: chair}
  - {kind: low, box: [5.98, -1.7, 0.4, 0.24, -0.6], name: bag}
  - {kind: tall, box: [5.24, -1.74, 0.45, 0.26, -0.3], name: suitcase}
  - {kind: tall, disc: [7.04, 4.12, 0.03]}
  - {kind: low, disc: [7.04, 4.12, 0.24], name: chair}
  - {kind: tall, disc: [9.92, -4.14, 0.03]}
  - {kind: low, disc: [9.92, -4.14, 0.24], name: chair}
- starts: 2027-03-11 09:32
  soiling: {205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_202, during: [[110, 330]]}
  - {<<: *door_203, during: [[0, 460]]}
  - {kind: tall, disc: [0.53, 4.15, 0.03]}
  - {kind: low, disc: [0.53, 4.15, 0.24], name: chair}
  - {kind: low, box: [2.32, 1.82, 0.28, 0.22, -1.3], name: shoes}
  - {kind: low, box: [2.55, 3.84, 0.4, 0.24, 1.4], name: bag}
  - {kind: tall, box: [1.39, 1.15, 0.45, 0.26, 0.4], name: suitcase}
  - {kind: tall, disc: [1.04, -4.14, 0.03]}
  - {kind: low, disc: [1.04, -4.14, 0.24], name: chair}
  - {kind: low, box: [2.18, -3.78, 0.28, 0.22, 0.5], name: shoes}
  - {kind: tall, disc: [6.06, 4.13, 0.03]}
  - {kind: low, disc: [6.06, 4.13, 0.24], name: chair}
  - {kind: low, box: [3.77, 4.17, 0.28, 0.22, 0.2], name: shoes}
  - {kind: tall, disc: [6.57, -4.15, 0.03]}
  - {kind: low, disc: [6.57, -4.15, 0.24], name: chair}
  - {kind: low, box: [4.83, -1.5, 0.28, 0.22, 0.2], name: shoes}
  - {kind: tall, disc: [7.05, 4.13, 0.03]}
  - {kind: low, disc: [7.05, 4.13, 0.24], name: chair}
  - {kind: tall, disc: [9.94, -4.26, 0.03]}
  - {kind: low, disc: [9.94, -4.26, 0.24], name: chair}
- starts: 2027-03-12 09:30
  soiling: {202: 0.05, 206: 0.05}
  objects:
  - {<<: *door_204, during: [[640, end]]}
  - {<<: *door_205, during: [[0, end]]}
  - {kind: tall, disc: [0.47, 4.19, 0.03]}
  - {kind: low, disc: [0.47, 4.19, 0.24], name: chair}
  - {kind: low, box: [2.41, 4.2, 0.28, 0.22, -0.3], name: shoes}
  - {kind: tall, disc: [1.13, -4.09, 0.03]}
  - {kind: low, disc: [1.13, -4.09, 0.24], name: chair}
  - {kind: tall, disc: [6, 4.21, 0.03]}
  - {kind: low, disc: [6, 4.21, 0.24], name: chair}
  - {kind: low, box: [4.64, 1.83, 0.28, 0.22, 0.9], name: shoes}
  - {kind: low, box: [5.37, 1.74, 0.4, 0.24, -1.1], name: bag}
  - {kind: tall, disc: [6.62, -4.15, 0.03]}
  - {kind: low, disc: [6.62, -4.15, 0.24], name: chair}
  - {kind: low, box: [4.51, -4.19, 0.28, 0.22, 1.2], name: shoes}
  - {kind: tall, disc: [7.04, 4.2, 0.03]}
  - {kind: low, disc: [7.04, 4.2, 0.24], name: chair}
  - {kind: tall, box: [8.01, 4.37, 0.45, 0.26, -0.8], name: suitcase}
  - {kind: tall, disc: [9.96, -4.18, 0.03]}
  - {kind: low, disc: [9.96, -4.18, 0.24], name: chair}
- starts: 2027-03-13 09:32
  soiling: {202: 0.05}
  objects:
  - {<<: *door_203, during: [[0, 410]]}
  - {<<: *door_204, during: [[560, end]]}
  - {<<: *door_205, during: [[0, end]]}
  - {kind: tall, disc: [0.47, 4.14, 0.03]}
  - {kind: low, disc: [0.47, 4.14, 0.24], name: chair}
  - {kind: low, box: [1.57, 4.48, 0.28, 0.22, -0.6], name: shoes}
  - {kind: tall, box: [2.46, 1.78, 0.45, 0.26, 1.3], name: suitcase}
  - {kind: tall, disc: [1.1, -4.07, 0.03]}
  - {kind: low, disc: [1.1, -4.07, 0.24], name: chair}
  - {kind: tall, disc: [6.03, 4.15, 0.03]}
  - {kind: low, disc: [6.03, 4.15, 0.24], name: chair}
  - {kind: tall, box: [4.05, 3.94, 0.45, 0.26, -0.2], name: suitcase}
  - {kind: tall, disc: [6.64, -4.2, 0.03]}
  - {kind: low, disc: [6.64, -4.2, 0.24], name: chair}
  - {kind: tall, disc: [7.1, 4.14, 0.03]}
  - {kind: low, disc: [7.1, 4.14, 0.24], name: chair}
  - {kind: low, box: [8.73, 1.56, 0.28, 0.22, 0.1], name: shoes}
  - {kind: low, box: [9.1, 1.69, 0.4, 0.24, -1], name: bag}
  - {kind: tall, disc: [9.96, -4.18, 0.03]}
  - {kind: low, disc: [9.96, -4.18, 0.24], name: chair}
- starts: 2027-03-14 09:29
  soiling: {202: 0.05, 203: 0.05, 205: 0.05, 206: 0.05}
  objects:
  - {<<: *door_204, during: [[570, end]]}
  - {kind: tall, disc: [0.48, 4.11, 0.03]}
  - {kind: low, disc: [0.48, 4.11, 0.24], name: chair}
  - {kind: low, box: [0.23, 1.72, 0.28, 0.22, 0.1], name: shoes}
  - {kind: tall, box: [2.23, 1.73, 0.45, 0.26, -0.5], name: suitcase}
  - {kind: tall, disc: [1.18, -4.12, 0.03]}
  - {kind: low, disc: [1.18, -4.12, 0.24], name: chair}
  - {kind: tall, disc: [6.05, 4.21, 0.03]}
  - {kind: low, disc: [6.05, 4.21, 0.24], name: chair}
  - {kind: tall, disc: [6.64, -4.21, 0.03]}
  - {kind: low, disc: [6.64, -4.21, 0.24], name: chair}
  - {kind: low, box: [6.87, -3.5, 0.28, 0.22, 0.9], name: shoes}
  - {kind: tall, box: [5.33, -1.67, 0.45, 0.26, 0.1], name: suitcase}
  - {kind: tall, disc: [7.04, 4.19, 0.03]}
  - {kind: low, disc: [7.04, 4.19, 0.24], name: chair}
  - {kind: tall, disc: [9.91, -4.18, 0.03]}
  - {kind: low, disc: [9.91, -4.18, 0.24], name: chair}
