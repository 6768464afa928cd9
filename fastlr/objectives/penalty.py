from fastlr.problem.penalty import shrunk as shrunk
