# The default parameters; copy this and pass it as params_file. Written by scripts/write_reference.py.
/**:
  ros__parameters:

    # ---- Pipeline: depth_node (also while it runs), infer, evaluate, cues
    # How depth is estimated; auto is the method in the model's card, or neural with no model. One of: auto, neural, style_transfer, exemplar, rankboost.
    method: "auto"
    # A model file or a shipped name; empty is the method's default.
    model: ""
    # auto, cpu, cuda[:N] or tensorrt[:N].
    device: "auto"
    # Speed against accuracy, for neural and style_transfer. One of: fast, balanced, accurate.
    preset: "balanced"
    # CPU threads for the network; 0 is every usable core, up to 4.
    threads: 0
    # Regions of the ranking, as COLUMNSxROWS.
    grid: "16x12"
    # Regions that are numbered in the markers and preview.
    nearest: 10
    # Keep every Nth row and column of the cloud.
    cloud_stride: 1
    # Leave points beyond this depth out of the cloud; 0 is no limit.
    max_range: 0.0
    # Metres from the floor to the camera, which anchors the scale; 0 is unknown.
    camera_height: 0.0
    # Degrees by which the camera looks down. The floor is sought within 40 of it.
    camera_pitch: 0.0
    # Keep a sequence's scale from flickering.
    steady: true
    # Pixels that expect a larger relative error, apart from the scale, are doubtful: they stay out of the cloud and make their beams NaN.
    max_error: 0.25
    # The scan takes anything lower for floor. A high camera or a long range raises it.
    obstacle_height: 0.05
    # The scan passes under anything higher; 0 is half a metre above the camera.
    robot_height: 0.0
    # The scan's longest range; 0 is 8 camera heights, and at least 3 metres.
    scan_range: 0.0

    # ---- Camera: depth_node (also while it runs), player_node, commands with an input
    # A calibration file, used in place of the source's own.
    camera: ""
    # Horizontal field of view in degrees, used in place of a calibration.
    fov: 0.0
    # Whether images are already rectified; auto is true for topics named image_rect*. One of: auto, true, false.
    rectified: "auto"

    # ---- Outputs: depth_node (also while it runs)
    # Most frames a second to work on; 0 is no limit.
    max_rate: 0.0
    # The outputs' optical frame; empty keeps the image's own.
    frame_id: ""

    # ---- Start: depth_node
    # Configure and activate at once, with no lifecycle manager.
    autostart: true
    # If set, an upright child of the optical frame with this name goes out on /tf_static.
    view_frame: ""

    # ---- Scale anchors: depth_node, infer, evaluate, adapt
    # A LaserScan or PointCloud2 topic that anchors the scale.
    range_topic: ""
    # An Odometry topic that anchors the scale.
    odometry_topic: ""
    # In place of TF: the camera on the robot, as "x y z roll pitch yaw" in metres and radians, with x along its view and z up.
    camera_pose: ""
    # In place of TF: the range sensor on the robot, or from the camera if that has no pose.
    range_pose: ""

    # ---- Input: player_node and every command with an input
    # A bag's camera topic; needed only if it has several.
    image_topic: ""
    # Where a list file's image paths start; empty is the list's folder.
    root: ""
    # Use every Nth frame.
    every: 1

    # ---- Player: player_node
    # An image, a folder, a video, a bag, or a webcam such as 0.
    source: ""
    # Frames a second; 0 is a sequence's own timing, or 10 for unrelated images.
    rate: 0.0
    # Start again at the end.
    loop: true
