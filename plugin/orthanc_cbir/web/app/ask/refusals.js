// The engine names a refused value by its path in the request, as in "Like.0". The page names it as the reader knows it.

/** @type {Record<string, string>} */
const NAMES = {
  Like: "example",
  Unlike: "unwanted example",
  Region: "mark",
  Text: "text",
  Labels: "label",
  StudyDate: "range of dates",
  Age: "range of ages",
  BodyPartExamined: "body part",
  PatientSex: "sex",
  Weighting: "MR weighting",
};
const PATH = /(?<=^|\. )(The body|[A-Z][A-Za-z]+(?:\.\w+)*): (?:(?:String|Input|List|Value) )?/g;
/** @type {[RegExp, string][]} */
const JARGON = [
  [/needs a Region that/g, "needs a mark that"],
  [/needs an example in Like(, or Text, or a Filter)?/g, "needs an image, words or a filter"],
  [/should be (greater than or equal to 0|less than or equal to 1)\b/g, "is out of range"],
  [/ after validation/g, ""],
];

/** @param {string} message That of a `BadRequest` */
export function inPlainWords(message) {
  const named = message.replace(PATH, (_, path) => `${subject(path)} `);
  return JARGON.reduce((text, [jargon, plain]) => text.replace(jargon, plain), named);
}

/** "Like.0.Region.2" is "The mark of example 1". @param {string} path */
function subject(path) {
  if (path === "The body") return "The request";
  const steps = [...path.replace(/^Filter\./, "").matchAll(/([A-Za-z]+)(?:\.(\d+))?/g)].map(([, key, place]) => {
    const name = NAMES[key] ?? key.toLowerCase();
    return place && key !== "Region" ? `${name} ${Number(place) + 1}` : `the ${name}`;
  });
  return steps.reverse().join(" of ").replace(/^./, (first) => first.toUpperCase());
}
