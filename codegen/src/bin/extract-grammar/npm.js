// Prints, as JSON, the grammar of the npm package whose directory is the first argument.
const load = require('module').createRequire(`${process.argv[1]}/package.json`)
const { version } = load('./package.json')
const { commands, aliases } = load('./lib/utils/cmd-list.js')
const { definitions, shorthands } = load('@npmcli/config/lib/definitions')

/** @type {(table: object) => string[]} */
const names = (table) => Object.keys(table).sort()
/** @type {(word: string) => string} */
const resolve = (word) => (Object.hasOwn(aliases, word) ? resolve(aliases[word]) : word)

// nopt compares types by identity, so a path or a URL is not a String to it.
/** @type {(type: any) => string} */
const member = (type) => {
  if (type === null) return 'null'
  if (typeof type === 'string') return `=${type}`
  return [Boolean, String, Number, Array].includes(type) ? type.name : 'Other'
}

// The members of local-address are this machine's addresses.
/** @type {(name: string) => string[]} */
const types = (name) =>
  name === 'local-address' ? ['null', 'Other'] : [definitions[name].type].flat().map(member)

console.log(JSON.stringify({
  version,
  commands: [...commands].sort().map((name) => ({
    name,
    aliases: names(aliases).filter((alias) => resolve(alias) === name),
  })),
  settings: names(definitions).map((name) => ({ name, types: types(name) })),
  shorthands: names(shorthands).map((name) => ({ name, words: [shorthands[name]].flat() })),
}))
