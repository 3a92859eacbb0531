// Reads a JSON array of schemas, and prints those that the official client cannot compile.
const { AjvJsonSchemaValidator } = require("@modelcontextprotocol/sdk/validation/ajv");

const validator = new AjvJsonSchemaValidator();
console.warn = () => {};
const failures = JSON.parse(require("node:fs").readFileSync(0, "utf8")).flatMap((schema) => {
  try {
    validator.getValidator(schema);
    return [];
  } catch (error) {
    return [[error.message, schema]];
  }
});
console.log(JSON.stringify(failures));
