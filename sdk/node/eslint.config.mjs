import typescript from 'typescript-eslint'

export default [
  { ignores: ['src/generated'] },
  ...typescript.configs.recommendedTypeChecked,
  { languageOptions: { parserOptions: { projectService: true } } },
]
