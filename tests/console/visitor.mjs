// One person's browser. It finds things only by role and label, and notes whatever a page does wrong.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import axe from 'axe-core'

export const WIDE = { width: 1280, height: 800 }
export const PHONE = { width: 375, height: 740 }
const PATIENCE_MS = 60_000
const MOST_TABS = 200
/** A folder. Each page that is looked at is then saved there, and checked, at both widths and in both themes. */
const screenshots = process.env.SCREENSHOTS

export class Visitor {
  /** Errors in the browser's console, violations of the content security policy, and requests to other sites. */
  #faults = []
  #looked = new Set()
  #expected = null

  static async open(browser, stage, person) {
    const { locale = 'en-US', timezoneId = 'UTC', viewport = WIDE, colorScheme = 'light' } = person
    const settings = { locale, timezoneId, viewport, colorScheme }
    const context = await browser.newContext({ ...settings, baseURL: stage.url })
    context.setDefaultTimeout(PATIENCE_MS)
    const visitor = Object.assign(new Visitor(), settings, person, { stage, page: await context.newPage() })
    await visitor.#listen()
    return visitor
  }

  async #listen() {
    const { page, stage } = this
    await page.addInitScript(() => document.addEventListener('securitypolicyviolation', (it) => console.error(`CSP: ${it.violatedDirective} ${it.blockedURI}`)))
    page.on('pageerror', (error) => this.#faults.push(error.stack))
    page.on('dialog', (dialog) => dialog.dismiss().then(() => this.#faults.push(`a dialog: ${dialog.message()}`)))
    page.on('console', (line) => {
      if (line.type() === 'error' && !this.#expected?.test(line.text())) this.#faults.push(`${line.text()} at ${line.location().url}`)
    })
    page.on('request', (request) => {
      if (!request.url().startsWith(stage.url) && !request.isNavigationRequest()) this.#faults.push(`a request for ${request.url()}`)
    })
  }

  say(english, portuguese) {
    return this.locale === 'pt-BR' ? portuguese : english
  }

  /** A name is one text or pattern, or a pair of them for `say`. */
  #words(name) {
    return Array.isArray(name) ? this.say(...name) : name
  }

  find(role, name, within = this.page) {
    return within.getByRole(role, name && { name: this.#words(name), exact: true })
  }

  field(label, within = this.page) {
    return within.getByLabel(this.#words(label), { exact: true })
  }

  /** The table row or the card that holds a text. */
  holder(role, text) {
    return this.find(role).filter({ hasText: this.#words(text) })
  }

  async sees(text, within = this.find('main')) {
    await within.getByText(this.#words(text)).first().waitFor()
  }

  /** Tabs to a control, whose focus must show. */
  async #reach(control) {
    await control.waitFor()
    // Finding by role is slow, so the element is found once.
    const element = await control.elementHandle()
    for (let tabs = 0; !(await element.evaluate((it) => it === document.activeElement)); tabs++) {
      if (tabs % 10 === 9 && !(await element.evaluate((it) => it.isConnected))) return this.#reach(control)
      assert.ok(tabs < MOST_TABS, `the keyboard cannot reach ${control}`)
      await this.page.keyboard.press('Tab')
    }
    assert.notEqual(await control.evaluate((it) => getComputedStyle(it).outlineStyle), 'none', `${control} does not show its focus`)
  }

  async press(control, key = 'Enter') {
    if (!this.keyboard) return control.click()
    await this.#reach(control)
    await this.page.keyboard.press(key)
  }

  /** Presses a link or a button that leads to a new page. */
  async follow(role, name, within) {
    const control = this.find(role, name, within)
    await control.waitFor()
    await Promise.all([this.page.waitForEvent('load'), this.press(control)])
  }

  goTo(section) {
    return this.follow('link', section, this.find('navigation', ['Sections', 'Seções']))
  }

  tick(name, within) {
    return this.press(this.find('checkbox', name, within), 'Space')
  }

  async type(label, text) {
    if (!this.keyboard) return this.field(label).fill(text)
    await this.#reach(this.field(label))
    await this.page.keyboard.press('ControlOrMeta+A')
    await this.page.keyboard.insertText(text)
  }

  async choose(label, option) {
    const list = this.find('combobox', label)
    if (!this.keyboard) return list.selectOption({ label: this.#words(option) })
    await this.#reach(list)
    const place = (await list.getByRole('option').allInnerTexts()).indexOf(this.#words(option))
    assert.ok(place >= 0, `${list} does not offer ${option}`)
    for (const key of ['Home', ...Array(place).fill('ArrowDown')]) await this.page.keyboard.press(key)
  }

  async attach(label, name, bytes) {
    const [chooser] = await Promise.all([this.page.waitForEvent('filechooser'), this.press(this.field(label), 'Space')])
    await chooser.setFiles({ name, mimeType: 'application/octet-stream', buffer: Buffer.from(bytes) })
  }

  async download(name) {
    const [file] = await Promise.all([this.page.waitForEvent('download'), this.press(this.find('button', name))])
    return Buffer.concat(await (await file.createReadStream()).toArray())
  }

  async signIn(key) {
    await this.type(['Your key', 'Sua chave'], key)
    await this.follow('button', ['Sign in', 'Entrar'])
  }

  /** Chromium logs every answer of 400 or more as an error. While `action` runs, those that fit `status` are meant. */
  async refused(status, action) {
    this.#expected = new RegExp(`^Failed to load resource: .*(${status})`)
    await action()
    this.#expected = null
  }

  /** Holds the page as it stands against axe and the screen's width, the first time that it has this name. */
  async look(name) {
    if (this.#looked.has(name)) return
    this.#looked.add(name)
    const own = [this.viewport, this.colorScheme]
    await this.page.evaluate(axe.source)
    if (!screenshots) return this.#audit(name)
    for (const view of [[WIDE, 'light'], [WIDE, 'dark'], [PHONE, 'light'], [PHONE, 'dark']]) {
      await this.#show(...view)
      await this.page.evaluate(() => scrollTo(0, 0))
      // Hiding the caret would take an inline style, which the policy forbids.
      await this.page.screenshot({ path: join(screenshots, `${this.name}-${name}-${view[0].width}-${view[1]}.png`), fullPage: true, caret: 'initial' })
      await this.#audit(`${name} at ${view[0].width}, ${view[1]}`)
    }
    await this.#show(...own)
  }

  async #show(viewport, colorScheme) {
    await this.page.setViewportSize(viewport)
    await this.page.emulateMedia({ colorScheme })
  }

  async #audit(name) {
    const { violations } = await this.page.evaluate(() => window.axe.run({ preload: false, resultTypes: ['violations'] }))
    for (const { id, nodes } of violations.filter(({ impact }) => ['serious', 'critical'].includes(impact))) {
      this.#faults.push(`axe, on ${name}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)
    }
    const { lang, overflow } = await this.page.locator('html').evaluate((it) => ({ lang: it.lang, overflow: it.scrollWidth - it.clientWidth }))
    if (overflow > 0) this.#faults.push(`${name} is ${overflow} px wider than the screen`)
    assert.equal(lang, this.say('en', 'pt-BR'))
  }

  /** What has gone wrong since this was last asked. */
  takeFaults() {
    return this.#faults.splice(0)
  }
}
