"""Makes the workbooks beside this file. It needs openpyxl, and LibreOffice's soffice on the PATH."""

import datetime
import subprocess
import tempfile
from pathlib import Path

import openpyxl  # type: ignore[import-untyped]

HERE = Path(__file__).resolve().parent
BRAZILIAN = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N">
<prop oor:name="ooSetupSystemLocale"><value>pt-BR</value></prop></item></oor:items>"""
DAY = datetime.datetime(2027, 3, 4, 9, 30)
REAIS = '"R$" #,##0.00'

# Each row's name, phone and value, and the formats of the last two.
ROWS: list[tuple[str, object, object, str, str]] = [
    ("Ana", 5511999990001, DAY, "General", "dd/mm/yyyy"),
    ("João", "+55 (21) 99999-0002", 1234.5, "General", REAIS),
    ("Zé & Cia", 11999990003, 1.005, '"("00") "00000"-"0000', "0.00"),
    ("Bia", 5511999990004, 0.15, "0.00E+00", "0%"),
    ("Oculta", 5511999990005, 1, "General", "General"),
    ("Caio", 5511999990006, DAY, "0", r'[$-416]dddd\, d "de" mmmm'),
    ("Davi", 5511999990007, DAY, "General", "hh:mm"),
    ("Eva", 5511999990008, 1310100, "General", r"00000\-000"),
    ("Gil", 5511999990009, 12.5, "General", "General"),
    ("Hugo", 5511999990010, "duas\nlinhas  e 😀", "General", "General"),
    ("Iara", 5511999990011, "=2*21", "General", "General"),
    ("Erro", 5511999990012, "=1/0", "General", "General"),
    ("Curto", 999, 1, "General", "General"),
]


def plain_list() -> openpyxl.Workbook:
    book = openpyxl.Workbook()
    notes = book.worksheets[0]
    notes.title = "Notas"
    notes.append(["Lista de março"])
    sheet = book.create_sheet("Clientes")
    for row in (["Campanha de março"], [], ["Nome", "Telefone", "Valor"]):
        sheet.append(row)
    for number, (name, phone, value, phone_format, value_format) in enumerate(ROWS, 4):
        sheet.append([name, phone, value])
        sheet.cell(number, 2).number_format = phone_format
        sheet.cell(number, 3).number_format = value_format
        sheet.row_dimensions[number].hidden = name == "Oculta"
    old = book.create_sheet("Antiga")
    old.sheet_state = "hidden"
    for row in (["Nome", "Telefone", "Valor"], ["Velho", "+5511999990099", "1"]):
        old.append(row)
    return book


def merged_list() -> openpyxl.Workbook:
    """A header of two rows, cells that several people share, and a record of two rows."""
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row in (
        ["Nome", "Telefone", "Consulta", None, "not_before"],
        [None, None, "Dia", "Sala"],
        ["Ana", 5511999990001, DAY, 1, DAY],
        ["Bia", 5511999990002, None, 2],
        ["Caio", 5511999990003, "amanhã", 3],
        [],
        ["Davi", 5511999990004, "hoje", 4],
        [None, None, None, 5],
    ):
        sheet.append(row)
    sheet["C3"].number_format = sheet["E3"].number_format = "dd/mm/yyyy"
    sheet["A5"].number_format = '"Sr. "@'
    header = ["A1:A2", "B1:B2", "C1:D1", "E1:E2"]
    for area in (*header, "C3:C4", "E3:E4", "A5:A6", "B5:B6", "A7:A8", "B7:B8", "C7:C8"):
        sheet.merge_cells(area)
    return book


def save_by_libreoffice(book: openpyxl.Workbook, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "user").mkdir()
        (Path(folder) / "user/registrymodifications.xcu").write_text(BRAZILIAN)
        source = Path(folder) / f"{name}.xlsx"
        book.save(source)
        office = ["soffice", f"-env:UserInstallation=file://{folder}", "--headless"]
        for form in ("xlsx", "xls", "ods"):
            subprocess.run([*office, "--convert-to", form, "--outdir", HERE, source], check=True)


plain_list().save(HERE / "openpyxl.xlsx")
save_by_libreoffice(plain_list(), "libreoffice")
save_by_libreoffice(merged_list(), "merged")
