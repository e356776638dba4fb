"""Clips of video files.

A clip is made in two stages. The first gets the file's `index.Index`, which tells the packet of
each frame, and chooses the frames. The second is part of a row program: a `cursor.Cursor` has
FFmpeg decode only the packets that those frames need, and `colour` converts each frame's window.
"""
