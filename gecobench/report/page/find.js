// Finding typed text among a sentence's words. Only whole words match, but a dataset may have cut
// them at an apostrophe, a hyphen or a comma: "father's" finds the two words "father" and "'s".

// Scripts that put no space between words have no whole words to keep to.
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}ー]`;
const LETTER = String.raw`(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}])`;
const PIECES = new RegExp(String.raw`${LETTER}+(?: ${LETTER}+)*|\S`, "gu");
const IS_WORD = new RegExp(LETTER, "u");

function folded(text) {
  const plain = text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
  return plain.replace(/[‘’ʼ]/g, "'").replace(/[“”]|``|''/g, '"');
}

// Returns a function that tells, for each of a sentence's words, whether it is part of a match.
function finder(typed) {
  const pieces = folded(typed).match(PIECES);
  if (!pieces) return (words) => words.map(() => false);
  const body = pieces
    .map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/, "\\$&"))
    .join(" ?")
    // English is also cut as "did n't" and "can not".
    .replaceAll("n ?' ?t", " ?n ?' ?t")
    .replaceAll("cannot", "can ?not");
  const before = IS_WORD.test(pieces[0]) ? `(?<!${LETTER})` : "";
  const after = IS_WORD.test(pieces.at(-1)) ? `(?!${LETTER})` : "";
  const pattern = new RegExp(before + body + after, "gu");

  return (words) => {
    const plain = words.map(folded);
    const matches = [...plain.join(" ").matchAll(pattern)];
    let end = -1;
    return plain.map((word) => {
      const start = end + 1;
      end = start + word.length;
      return matches.some((match) => match.index < end && start < match.index + match[0].length);
    });
  };
}
