from lexkey.query.kernel import Seeks as Seeks
