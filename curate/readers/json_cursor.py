"""A streaming pull parser for JSON text of any size, which buffers about one value at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import msgspec

from curate.readers.limits import NESTING_LIMIT_MESSAGE, SIZE_LIMIT_MESSAGE
from harvest.common.errors import InputError
from harvest.common.limits import MAX_RECORD_BYTES

_BLOCK_CHARACTERS = 1 << 18
_NON_WHITESPACE_PATTERN = re.compile(r"[^ \t\r\n]")
# An opening brace and the first key.
_OBJECT_PREFIX_PATTERN = re.compile(r'\{\s*"[^"]{0,100}"')
_DELIMITER_PATTERN = re.compile(r'["\[\]{}]')
_STRING_CONTENT_PATTERN = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_decode_raw_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
# Within this distance of the end of the buffer, a number, literal or escape may continue in the next block.
_MAX_TOKEN_CHARACTERS = 16


class ValueLimitError(Exception):
    """The next value exceeds the size or nesting limit. The cursor is still positioned before it."""


class JsonCursor:
    """A position in the JSON text of `stream`. Syntax errors raise an `InputError` that names `file_name`."""

    def __init__(self, file_name: str, stream: TextIO) -> None:
        self._file_name = file_name
        self._stream = stream
        self._buffer = ""
        # The index of the cursor in the buffer, and the character offset of the buffer in the stream.
        self._position = 0
        self._buffer_offset = 0
        self._is_batch_attempted = False
        self._decode = json.JSONDecoder().raw_decode

    def peek_character(self) -> str:
        """Skip whitespace and return the next character without consuming it, or "" at the end."""
        while not (match := _NON_WHITESPACE_PATTERN.search(self._buffer, self._position)):
            self._position = len(self._buffer)
            if not self._refill_buffer():
                return ""
        self._position = match.start()
        return match[0]

    def peek_value(self, max_characters: int) -> tuple[Any, int] | None:
        """Return the next value and its length in characters, without consuming it.

        Return None if the value is still incomplete when more than `max_characters` of it are buffered.
        """
        self.peek_character()
        while True:
            try:
                value, end = self._decode(self._buffer, self._position)
                if end + _MAX_TOKEN_CHARACTERS < len(self._buffer) or self._buffer[end - 1] in '"]}':
                    return value, end - self._position
                length = end - self._position
                if not self._refill_buffer():
                    return value, length
            except json.JSONDecodeError as error:
                is_near_end = error.pos + _MAX_TOKEN_CHARACTERS > len(self._buffer)
                is_incomplete = error.msg.startswith("Unterminated") or is_near_end
                if is_incomplete and len(self._buffer) - self._position > max_characters:
                    return None
                if not (is_incomplete and self._refill_buffer()):
                    raise self.make_syntax_error(error.msg.removesuffix(" at"), error.pos) from error
            except RecursionError as error:
                raise ValueLimitError(NESTING_LIMIT_MESSAGE) from error
            except ValueError as error:
                raise self.make_syntax_error("an integer has too many digits") from error

    def read_value(self) -> tuple[Any, str]:
        """Consume the next value. Return it and its text without newlines, which preserves number formats."""
        peeked = self.peek_value(MAX_RECORD_BYTES)
        if peeked is None:
            raise ValueLimitError(SIZE_LIMIT_MESSAGE)
        value, length = peeked
        self._position += length
        return value, self._buffer[self._position - length : self._position].replace("\n", "")

    def read_object_batch(self) -> list[msgspec.Raw]:
        """Consume the next buffered objects of an array, and return their texts without newlines.

        This fast path is attempted once per buffer refill. It returns [] if it does not apply.
        """
        if self._is_batch_attempted or not (
            prefix := _OBJECT_PREFIX_PATTERN.match(self._buffer, self._position)
        ):
            return []
        self._is_batch_attempted = True
        # Guess that the last, possibly incomplete object starts at the last occurrence of the same prefix.
        # If the guess is wrong, the preceding text does not decode as an array.
        last_object_start = self._buffer.rfind(prefix[0], self._position)
        text = self._buffer[self._position : last_object_start].rstrip(" \t\r\n").removesuffix(",")
        try:
            elements = list(map(bytes, _decode_raw_elements(f"[{text}]".encode())))
        except ValueError, RecursionError:
            return []
        if not all(element.startswith(b"{") for element in elements):
            return []
        self._position += len(text)
        return [msgspec.Raw(element.replace(b"\n", b"")) for element in elements]

    def skip_value(self) -> None:
        """Consume an array element that exceeds a limit, by matching brackets and quotes without decoding."""
        depth, is_in_string = 0, False
        while True:
            if is_in_string:
                self._position = _STRING_CONTENT_PATTERN.match(self._buffer, self._position).end()  # type: ignore[union-attr]
                if self._buffer.startswith('"', self._position):
                    self._position, is_in_string = self._position + 1, False
            elif delimiter := _DELIMITER_PATTERN.search(self._buffer, self._position):
                self._position, is_in_string = delimiter.end(), delimiter[0] == '"'
                depth += (delimiter[0] in "[{") - (delimiter[0] in "]}")
            else:
                self._position = len(self._buffer)
            if not (depth or is_in_string):
                return
            # Valid JSON has at least two more characters: the end of this value and the array's bracket.
            if self._position + 1 >= len(self._buffer) and not self._refill_buffer():
                raise self.make_syntax_error("nested too deeply, or unexpected end of file")

    def iter_elements(self, brackets: str = "[]") -> Iterator[None]:
        """Consume an array, and yield before each element. The caller must consume the element."""
        self._consume_character(brackets[0])
        while self.peek_character() != brackets[1]:
            yield
            if self.peek_character() != brackets[1]:
                self._consume_character(",")
        self._position += 1

    def iter_keys(self) -> Iterator[str]:
        """Consume an object, and yield each key. The caller must consume the value."""
        for _ in self.iter_elements("{}"):
            key, _text = self.read_value()
            self._consume_character(":")
            yield str(key)

    def _consume_character(self, expected: str) -> None:
        if (actual := self.peek_character()) != expected:
            raise self.make_syntax_error(f"Expecting {expected!r}" if actual else "unexpected end of file")
        self._position += 1

    def _refill_buffer(self) -> bool:
        """Drop the consumed text and append a block. Return False at the end of the stream.

        The block is at least as long as the unconsumed text, so a long value needs O(log n) decode attempts.
        """
        block = self._stream.read(max(_BLOCK_CHARACTERS, len(self._buffer) - self._position))
        if block:
            self._is_batch_attempted = False
            self._buffer_offset += self._position
            self._buffer, self._position = self._buffer[self._position :] + block, 0
        return bool(block)

    def make_syntax_error(self, cause: str, position: int | None = None) -> InputError:
        """Return an error for the buffer index `position`, by default the cursor's.

        The line number is computed by rereading the stream, so the cursor is unusable afterwards.
        """
        self._stream.seek(0)
        line, remaining_count = 1, self._buffer_offset + (self._position if position is None else position)
        while block := self._stream.read(min(remaining_count, _BLOCK_CHARACTERS)):
            line, remaining_count = line + block.count("\n"), remaining_count - len(block)
        return InputError(
            f"{self._file_name}:{line}: invalid JSON ({cause}).", hint="Fix the file, or download it again."
        )
