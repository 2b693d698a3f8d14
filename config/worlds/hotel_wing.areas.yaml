# A polygon is a list of corners [x, y], in metres in the map frame. An area may also have:
#   passes: 2          each goes across the one before
#   access: keep_out   or cross, to drive through with the tool off
#   speed_m_s: 0.15    a speed limit
#   lanes: straight    side by side, all in one direction
#   soiling: 0.5       grams for each square metre and day
#   layout: twin       a name shared by areas that are furnished alike
areas:
  - name: corridor
    polygon: [[-0.6, -0.8], [10.42, -0.8], [10.42, 0.8], [-0.6, 0.8]]

  - name: '201'
    polygon: [[0.0, 0.8], [3.2, 0.8], [3.2, 4.65], [0.0, 4.65]]

  - name: '202'
    polygon: [[0.62, -0.8], [3.82, -0.8], [3.82, -4.65], [0.62, -4.65]]

  - name: '203'
    polygon: [[6.5, 0.8], [3.3, 0.8], [3.3, 4.65], [6.5, 4.65]]

  - name: '204'
    polygon: [[7.12, -0.8], [3.92, -0.8], [3.92, -4.65], [7.12, -4.65]]

  - name: '205'
    polygon: [[6.6, 0.8], [9.8, 0.8], [9.8, 4.65], [6.6, 4.65]]

  - name: '206'
    polygon: [[10.42, -0.8], [7.22, -0.8], [7.22, -4.65], [10.42, -4.65]]
