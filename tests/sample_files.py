"""Small audio and Parquet files, made on the spot."""

import av
import numpy as np
import pyarrow
import pyarrow.parquet


def sweep(seconds, rate=16000):
    """A rising tone: no two stretches of it are alike, so a misplaced cut shows."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (100 * time + 100 * time**2 / seconds))).astype(np.float32)


def write_audio(path, samples, codec="pcm_s16le", rate=16000, layout="mono", video=False, times=None, **options):
    """`samples` is one channel, or [channels, samples]. `times` maps a second of the audio to its time in the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    channels = np.broadcast_to(samples, (av.AudioLayout(layout).nb_channels, samples.shape[-1]))
    with av.open(str(path), "w", options=options) as container:
        pictures = container.add_stream("mpeg4", rate=5, width=32, height=32) if video else None
        stream = container.add_stream(codec, rate=rate, layout=layout, options={"strict": "experimental"})

        def mux(packets):
            for packet in packets:
                if times and packet.stream is stream:
                    packet.pts = packet.dts = round(times(packet.pts * packet.time_base) / packet.time_base)
                container.mux(packet)

        for start in range(0, channels.shape[1], rate // 5):
            packed = channels[:, start : start + rate // 5].T.reshape(1, -1).copy()
            frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
            frame.sample_rate, frame.pts = rate, start
            mux(stream.encode(frame))
            if pictures:
                container.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        for each in container.streams:
            mux(each.encode(None))
    return path


def write_tracks(path, tracks):
    """`tracks` holds each one's samples, title and disposition."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("pcm_f32le", rate=16000, layout="mono") for _ in tracks]
        for stream, (_, title, disposition) in zip(streams, tracks, strict=True):
            stream.metadata["title"], stream.disposition = title, av.stream.Disposition[disposition].value
        for stream, (samples, _, _) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = 16000, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def packets_of(path):
    """Each audio packet's time, place in the file and size."""
    with av.open(str(path)) as container:
        return [
            (float(each.pts * each.time_base), each.pos, each.size) for each in container.demux(audio=0) if each.size
        ]


def spoil(path, start, end):
    """Overwrite the audio packets between two times."""
    content = bytearray(path.read_bytes())
    for time, place, size in packets_of(path):
        if start <= time < end:
            content[place : place + size] = b"\x55" * size
    path.write_bytes(content)
    return path


def write_sphere(path, samples, shorten_version=None):
    """Write 16-bit `samples` as big-endian NIST SPHERE, plain or compressed with shorten."""
    coding = f"pcm,embedded-shorten-v{shorten_version}.00" if shorten_version else "pcm"
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(samples)}\nsample_rate -i 16000\n"
        f"sample_n_bytes -i 2\nsample_byte_format -s2 10\nsample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    body = _shorten(samples.tolist(), shorten_version) if shorten_version else samples.astype(">i2").tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode().ljust(1024) + body)
    return path


def _shorten(samples, version, block_size=256):
    """Rice-code the differences between neighbouring samples, as shorten's DIFF1 blocks do."""
    big_endian_16, first_difference, stop, resize = 3, 1, 4, 5

    def rice(value, low_bits):
        return "0" * (value >> low_bits) + format(value % (1 << low_bits) + (1 << low_bits), "b")

    def number(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    bits = [number(value) for value in (big_endian_16, 1, block_size, 0, 0, 0)]
    differences = np.diff(samples, prepend=0).tolist()
    for start in range(0, len(differences), block_size):
        block = differences[start : start + block_size]
        if len(block) < block_size:
            bits += [rice(resize, 2), number(len(block))]
        energy = int(np.abs(block).mean()).bit_length()
        bits += [rice(first_difference, 2), rice(energy, 3)]
        bits += [rice(2 * value if value >= 0 else -2 * value - 1, energy + 1) for value in block]
    stream = "".join([*bits, rice(stop, 2)])
    stream += "0" * (-len(stream) % 32)
    return b"ajkg" + bytes([version]) + int(stream, 2).to_bytes(len(stream) // 8, "big")


def write_parquet(path, records, features=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    schema = features.arrow_schema if features else None
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records, schema), path)
    return path


def keep_datasets_local(monkeypatch, cache):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", cache)
