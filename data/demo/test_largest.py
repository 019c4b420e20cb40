import unittest

from largest import largest


class Largest(unittest.TestCase):
    def test_values(self) -> None:
        self.assertEqual(largest([3, 9, 4]), 9)
        self.assertEqual(largest([-3, -1]), -1)
