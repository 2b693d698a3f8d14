lead_s: 0.02
offset_s: -0.05
sweep_s: 0.1
