models:
  observe:
    inputs:
    - name: joint_pos
      dtype: float32
      shape: [1, 2]
      type: tensor
      kind: state/joint/position
      element_names: [[hip, knee]]
    - name: command
      dtype: float32
      shape: [1, 3]
      type: tensor
    - name: last_action
      dtype: float32
      shape: [1, 2]
      type: tensor
    outputs:
    - name: observation
      dtype: float32
      shape: [1, 7]
      type: tensor
    parameters:
      model_path: observe.onnx
      md5sum: 3861a27614ed355d6996fa7090346b6a
      sha256sum: f46d49765f83d53566de41b8341f8436e4f29e4c008ebb0d06a90f60aab125b3
      backend: onnx
      warp_segments: 0
      opset_version: 20
  think:
    inputs:
    - name: observation
      dtype: float32
      shape: [1, 7]
      type: tensor
    - name: hidden_in
      dtype: float32
      shape: [1, 4]
      type: tensor
    outputs:
    - name: action
      dtype: float32
      shape: [1, 2]
      type: tensor
    - name: hidden_out
      dtype: float32
      shape: [1, 4]
      type: tensor
    parameters:
      model_path: think.onnx
      md5sum: 2b0ac434a9769b8e381a2cc6cc1bca14
      sha256sum: 6c821b56aebb88e825793d98ee142599c5a088729ef941aa71c909c2e78d2a77
      backend: onnx
      warp_segments: 0
      opset_version: 20
  drive:
    inputs:
    - name: action
      dtype: float32
      shape: [1, 2]
      type: tensor
    outputs:
    - name: targets
      dtype: float32
      shape: [1, 2]
      type: tensor
      kind: target/joint/position
      element_names: [[hip, knee]]
    - name: kp
      dtype: float32
      shape: [1, 2]
      type: tensor
      kind: kp
      element_names: [[hip, knee]]
    - name: kd
      dtype: float32
      shape: [1, 2]
      type: tensor
      kind: kd
      element_names: [[hip, knee]]
    parameters:
      model_path: drive.onnx
      md5sum: aa12ebfb67bf475f7012bf60c7a62128
      sha256sum: ff92e1c7d465b99f5e0b925fef1ae43284f3453e4512076207cdaf51386c862e
      backend: onnx
      warp_segments: 0
      opset_version: 20

pipeline:
  configs:
    frequency: 50
  data_flow:
    observe/observation: [think/observation]
    think/action: [drive/action]
  feedback_flow:
    think/action: [observe/last_action]
    think/hidden_out: [think/hidden_in]
  initial_values: walker_initial_values.safetensors
  inputs:
    observe: [joint_pos, command]
  outputs:
    drive: [targets, kp, kd]

system information:
  cuda version: None
  leapp config version: '1.3'
  leapp version: 0.7.2
  os: Debian GNU/Linux 12
  python version: 3.11.7
  torch version: 2.13.0+cpu
  warp version: null

