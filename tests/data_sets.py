"""Data sets in the layouts of LeRobot, robomimic and MATLAB 7.3, for tests and benchmarks."""

import json

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import parquet


def write_lerobot(folder, episodes, names, version=3, fps=30):
    """`episodes` maps each number to its states. The actions differ, and the metadata counts too many."""
    tables = {
        number: pa.table(
            {
                "action": pa.array(list(np.float32(np.sin(states)))),
                "observation.state": pa.array(list(np.float32(states))),
                "observation.images.top": [{"bytes": b"\x89PNG", "path": "a.png"}] * len(states),
                "timestamp": np.float32(np.arange(len(states)) / fps),
                "frame_index": np.arange(len(states)),
                "episode_index": np.full(len(states), number),
            }
        )
        for number, states in episodes.items()
    }
    (chunk := folder / "data/chunk-000").mkdir(parents=True)
    if version == 3:
        parquet.write_table(pa.concat_tables(tables.values()), chunk / "file-000.parquet")
    for number, table in tables.items() if version == 2 else ():
        parquet.write_table(table, chunk / f"episode_{number:06d}.parquet")
    features = {
        "observation.state": {"dtype": "float32", "names": names},
        "action": {"dtype": "float32", "names": names},
        "observation.images.wrist": {"dtype": "video", "names": ["height", "width", "channels"]},
    }
    (folder / "meta").mkdir()
    info = {"codebase_version": f"v{version}.0", "fps": fps, "total_episodes": 1000, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def write_robomimic(path, episodes, rate=20):
    """`episodes` maps each number to its joints and its gripper's width."""
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": "Lift", "env_kwargs": {"control_freq": rate}})
        file["mask/train"] = np.array([b"demo_0"])
        for number, (q, width) in episodes.items():
            demo = data.create_group(f"demo_{number}")
            demo["actions"], demo["states"], demo["rewards"] = q + 1, np.c_[q, q], np.zeros(len(q))
            for group, shift in ("obs", 0), ("next_obs", 0.01):
                arrays = {
                    "joint_pos": q,
                    "joint_pos_cos": np.cos(q),
                    "joint_pos_sin": np.sin(q),
                    "joint_vel": np.gradient(q, axis=0) * rate,
                    "eef_pos": np.ones((len(q), 3)),
                    "eef_vel_lin": np.ones((len(q), 3)),
                    "gripper_qpos": np.c_[width, -width] / 2,
                    "gripper_qvel": np.c_[q[:, 0], q[:, 0]],
                }
                for name, values in arrays.items():
                    demo[f"{group}/robot0_{name}"] = values + shift
    return path


def write_mat73(path, struct, names):
    """Write one struct of matrices, with a cell array of names. MATLAB stores each transposed."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def add(name, values, kind):
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        for name, values in struct.items():
            add(f"log/{name}", values, "double")
        cells = [add(f"#refs#/{name}", np.uint16(list(map(ord, name))), "char") for name in names]
        add("log/joint_names", np.array(cells, h5py.ref_dtype), "cell")
        file["log"].attrs["MATLAB_class"] = np.bytes_("struct")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path
